#pragma once

#include <functional>

#include "launch.hpp"
#include "ranks.hpp"
#include "shards.hpp"

namespace copyplan::python {

/// Collective over an mpi4py communicator. Gives every rank the tensors of all, from those that
/// `own` returns on each. If that throws on one rank, all ranks throw.
std::vector<ShardedTensor> gather(nb::handle communicator,
                                  const std::function<std::vector<ShardedTensor>()>& own);

/// Collective. Plans what was gathered, and prepares this rank's share of it.
std::unique_ptr<Ranks> prepare_across(nb::handle communicator, std::vector<ShardedTensor>& tensors,
                                      const Launch& launch);

}  // namespace copyplan::python

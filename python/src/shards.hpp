#pragma once

#include <vector>

#include "copyplan/planner/scenario.hpp"
#include "tensor.hpp"

namespace copyplan::python {

/// A part of a whole tensor.
struct Shard {
  PerAxis<Index> offset;
  PerAxis<Index> extents;
  PerAxis<Stride> strides;  ///< In bytes. None if it is only described, and so dense.
  Index element_bytes = 1;
  std::string type;  ///< Empty if it is only described.
  Memory memory{};   ///< As the plan names it.
  int rank = 0;
  std::optional<Tensor> tensor{};  ///< None if it is only described, or is another rank's.

  /// A tensor of no dimensions counts as a list of one element.
  [[nodiscard]] Box window() const;
};

/// One whole tensor, as some shards that hold it and others that are to.
struct ShardedTensor {
  /// Shows the copies as one schedule or as several, each of which lasts for the call. Targets read
  /// straight from the sources, so no copy waits for another. With `uses_strides` the schedules
  /// have the shards' own layouts, and without it dense ones.
  void plan(Planner& planner, const Topology& topology, bool uses_strides,
            const std::function<void(const Schedule&)>& see);

  /// The sources are the first replicas, and the targets follow.
  [[nodiscard]] const Shard& shard(ReplicaId id) const {
    return id < sources.size() ? sources[id] : targets[id - sources.size()];
  }

  std::string name;  ///< As messages show it. Empty for a tensor that is in no dictionary.
  std::vector<Shard> sources{};
  std::vector<Shard> targets{};
  std::vector<Layout> layouts{};  ///< By replica.
};

/// The copies between shards that have tensors, with the tensors' own strides.
void append_transfers(const ShardedTensor& whole, const Schedule& schedule,
                      std::vector<Transfer>& transfers);

}  // namespace copyplan::python

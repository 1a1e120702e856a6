#pragma once

#include "solver/sources.hpp"
#include "solver/survey.hpp"

namespace copyplan::detail {

/// One step, checked and normalised.
struct Problem {
  const State& state;
  const Options& options;
  const Senders& senders;
  std::span<const Task> tasks;  ///< One for each destination, by ascending replica.

  /// Null for a replica that has requested nothing.
  [[nodiscard]] const Task* task_of(ReplicaId id) const {
    const auto found = std::ranges::lower_bound(tasks, id, {}, &Task::to);
    return found != tasks.end() && found->to == id ? &*found : nullptr;
  }
};

}  // namespace copyplan::detail

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "copyplan/planner/request.hpp"

namespace copyplan {

namespace detail {
class TagLog;
}

/// The caller's name for the work of a step, such as a task id: its copies and the access after
/// them.
using Tag = std::uint64_t;

/// The earlier tags that a step's work must follow: those that write what it reads, and those that
/// read or write what it overwrites. Each list ascends. A tag that a listed one already follows may
/// be left out. Filling it again reuses its memory.
class Dependencies {
 public:
  /// For a copy of the schedule, beside its waits within the step.
  [[nodiscard]] std::span<const Tag> of_copy(std::size_t index) const {
    return index < copy_count_ ? list(index) : std::span<const Tag>();
  }
  /// For the work on a replica's requested ranges, beside the step's own copies. After an evict or
  /// a discard, that work is freeing them. Empty for a replica that requested nothing.
  [[nodiscard]] std::span<const Tag> of_access(ReplicaId replica) const;

 private:
  friend class detail::TagLog;

  [[nodiscard]] std::span<const Tag> list(std::size_t index) const {
    const std::size_t first = index == 0 ? 0 : ends_[index - 1];
    return std::span(tags_).subspan(first, ends_[index] - first);
  }

  std::vector<Tag> tags_;
  std::vector<std::size_t> ends_;  // Of each copy's list, and then of each access's.
  std::size_t copy_count_ = 0;
  std::vector<ReplicaId> accessed_;  // Ascending.
};

}  // namespace copyplan

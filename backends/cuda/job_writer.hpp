#pragma once

#include <optional>
#include <span>

#include "cuda/kernels/permute.hpp"

namespace copyplan::cuda {

/// A job with all that follows it in a launch.
struct JobParts {
  JobParts(Job::Kind kind, Ends ends, std::uint64_t units_in_run);

  void add_axis(const Axis& axis);
  /// Repeats the job for each of `positions` and each tensor. Its tables still need their lists.
  Selection& select(std::uint64_t positions, std::span<const Ends> all_tensors);
  [[nodiscard]] std::size_t bytes() const;
  /// The turns that warps of the copy kernel take at it.
  [[nodiscard]] std::uint32_t turns() const;
  /// Writes `bytes()` bytes, at an offset in a launch that is a multiple of 16.
  void write(std::byte* place, std::uint32_t end_turn) const;

  Job job{};
  Pace pace = Pace::poor;
  std::array<JobAxis, Strided::kMaxAxes + 1> axes;
  std::optional<Selection> selection;
  const Tile* tile = nullptr;
  std::span<const Ends> tensors;
  std::span<const std::byte> from_list;  ///< These three travel in the launch, if not empty.
  std::span<const std::byte> to_list;
  std::span<const std::byte> pattern;
};

/// A job of the copy kernel for one item. All its addresses are multiples of `alignment`, a power
/// of two.
JobParts copy_job(const Strided& shape, Ends ends, std::uint64_t alignment);

}  // namespace copyplan::cuda

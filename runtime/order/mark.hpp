#pragma once

#include <algorithm>
#include <vector>

#include "copyplan/backends/backend.hpp"

namespace copyplan::detail::inline runtime {

/// The id of no stream, for what the host's own code does.
inline constexpr std::uint64_t kNoStream = ~std::uint64_t{0};

/// A place in the order of all queued work. Later work has a higher number.
struct Mark {
  std::uint64_t number = 0;
  std::uint64_t stream = 0;  ///< See `Backend::stream_id`.
  Fence fence;
};

/// Waits for the work before a fence to end, well or not. A failure is the history's to report.
inline void outlast(const Fence& fence) noexcept {
  try {
    fence.wait();
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

/// Whether the work before a fence has ended, well or not.
inline bool has_ended(const Fence& fence) noexcept {
  try {
    return fence.ready();
  } catch (...) {
    return true;
  }
}

/// Adds a mark to a list that needs only the latest of each stream.
inline void keep_latest(std::vector<Mark>& marks, const Mark& mark) {
  const auto same = std::ranges::find(marks, mark.stream, &Mark::stream);
  if (same == marks.end()) {
    marks.push_back(mark);
  } else if (same->number < mark.number) {
    *same = mark;
  }
}

}  // namespace copyplan::detail::inline runtime

#include "memory/windows.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace copyplan::detail::inline runtime {
namespace {

// A window may be this many times as large as what it will hold.
constexpr Index kMostSlack = 4;
// The same for the box around its contents, before any room for growth is added.
constexpr Index kMostHullSlack = 2;

Range widened(Range range, Index before, Index after, Range whole) {
  return {range.begin - std::min(before, range.begin),
          range.end + std::min(after, whole.end - range.end)};
}

// Widens a window on the sides where it passes `old`, until it is twice the size of that.
Box doubled(const Box& window, const Box& old, const Box& whole) {
  int growing_axes = 0;
  for (std::size_t axis = 0; axis < window.rank(); ++axis)
    growing_axes += window[axis] != old[axis];
  const double lacking = 2 * static_cast<double>(old.size()) / static_cast<double>(window.size());
  if (growing_axes == 0 || lacking <= 1) return window;
  const double growth = std::pow(lacking, 1.0 / growing_axes) - 1;
  Box result = window;
  for (std::size_t axis = 0; axis < window.rank(); ++axis) {
    const bool grows_down = window[axis].begin < old[axis].begin;
    const bool grows_up = window[axis].end > old[axis].end;
    const double sides = grows_down && grows_up ? 2 : 1;
    const auto extra =
        static_cast<Index>(std::ceil(growth * static_cast<double>(window[axis].size()) / sides));
    result[axis] = widened(window[axis], grows_down ? extra : 0, grows_up ? extra : 0, whole[axis]);
  }
  return result;
}

}  // namespace

std::optional<Box> merged_window(const Box& box, std::span<const Neighbour> neighbours,
                                 const Box& whole, Index footprint, Index room) {
  struct Merger {
    Box window;
    Index contents;
    const Neighbour* largest;
  };
  // Each merger takes in one more neighbour than the one before.
  std::vector<Merger> mergers{{box, box.size(), nullptr}};
  for (const Neighbour& neighbour : neighbours) {
    const Merger next{hull(mergers.back().window, neighbour.window),
                      mergers.back().contents + neighbour.valid, &neighbour};
    if (next.window.size() / kMostHullSlack <= next.contents) mergers.push_back(next);
  }
  for (; mergers.size() > 1; mergers.pop_back()) {
    const Merger& merger = mergers.back();
    const auto will_do = [&](const Box& window) {
      return window.size() <= room && window.size() / kMostSlack <= merger.contents;
    };
    if (!merger.largest->has_grown) {
      if (will_do(merger.window)) return merger.window;
      continue;
    }
    // Many scattered windows would otherwise be moved once for each level of their merging.
    if (footprint > whole.size() / 3 && whole.size() <= room) return whole;
    const Box window = doubled(merger.window, merger.largest->window, whole);
    // Near the whole array doubling is cut short at the edges, and each edge would cost a move.
    if (window.size() > whole.size() / 2 && will_do(whole)) return whole;
    if (will_do(window)) return window;
  }
  return std::nullopt;
}

Box window_ahead(const Box& box, const Box& left, const Box& whole, Index room) {
  constexpr Index kSteps = 8;
  for (Index steps = kSteps; steps > 0; --steps) {
    Box window = box;
    for (std::size_t axis = 0; axis < box.rank(); ++axis) {
      const Index reach =
          box[axis].size() / kSteps * steps + box[axis].size() % kSteps * steps / kSteps;
      const bool slides_down = box[axis].begin < left[axis].begin;
      const bool slides_up = box[axis].end > left[axis].end;
      if (slides_down || slides_up) {
        window[axis] =
            widened(box[axis], slides_down ? reach : 0, slides_up ? reach : 0, whole[axis]);
      } else {  // The room that an earlier slide along this axis has earned is kept.
        window[axis] = intersection(left[axis], widened(box[axis], reach, reach, whole[axis]));
      }
    }
    if (window.size() <= room && window.size() / kMostSlack <= box.size()) return window;
  }
  return box;
}

}  // namespace copyplan::detail::inline runtime

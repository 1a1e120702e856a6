#include "routing/box_index.hpp"

#include <algorithm>

#include "solver/cost.hpp"

namespace copyplan::detail {

std::uint32_t BoxIndex::build(std::span<std::uint32_t> items) {
  if (items.size() <= kLeafSize) return kNone;
  Box bounds = *boxes_[items.front()];
  const std::size_t rank = bounds.rank();

  // Halves the axis whose length holds the most boxes of their mean size.
  std::size_t best_axis = 0;
  Cost best_lengths = 1;
  Index best_extent = 0;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    Cost lengths = 0;
    for (const std::uint32_t item : items) {
      bounds[axis] = hull(bounds[axis], (*boxes_[item])[axis]);
      lengths += (*boxes_[item])[axis].size();
    }
    if (bounds[axis].size() * best_lengths > best_extent * lengths) {
      best_axis = axis;
      best_lengths = lengths;
      best_extent = bounds[axis].size();
    }
  }
  const std::size_t half = items.size() / 2;
  std::ranges::nth_element(items, items.begin() + static_cast<std::ptrdiff_t>(half), {},
                           [&](std::uint32_t item) { return (*boxes_[item])[best_axis].begin; });
  const std::uint32_t lower = build(items.first(half));
  const std::uint32_t upper = build(items.subspan(half));
  nodes_.push_back({bounds, lower, upper});
  return next_number(nodes_) - 1;
}

}  // namespace copyplan::detail

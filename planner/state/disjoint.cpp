#include "state/disjoint.hpp"

#include <algorithm>

#include "state/join.hpp"
#include "state/run_map.hpp"

namespace copyplan::detail {

Line first_axes(std::span<const Box> boxes, std::pmr::memory_resource* memory) {
  Line ranges(boxes.size(), memory);
  std::ranges::transform(boxes, ranges.begin(), [](const Box& box) { return box[0]; });
  return ranges;
}

void make_disjoint(std::vector<Box>& boxes, std::pmr::memory_resource* memory) {
  const auto collide = [](const Box& a, const Box& b) { return b[0].begin < a[0].end; };
  if (std::ranges::adjacent_find(boxes, collide) == boxes.end()) return;

  const std::size_t rank = boxes.front().rank();
  if (rank == 1) {
    Line line = first_axes(boxes, memory);
    make_line(line);
    return boxes.assign(line.begin(), line.end());
  }
  std::ranges::sort(boxes, {}, [](const Box& box) { return box[0].begin; });
  RunMap inside(rank, memory);
  Box bounds = boxes.front();
  for (const Box& box : boxes) {
    inside.assign(box, 1);
    bounds = hull(bounds, box);
  }
  boxes.clear();
  inside.visit(bounds, [&](const Box& cell, RunMap::Value value) {
    if (value != 0) boxes.push_back(cell);
  });
  // The map has cut each box wherever another begins or ends.
  Joiner joiner(memory);
  for (std::size_t axis = rank; axis-- > 0;) {
    joiner.join(boxes, axis, [](const Box& /*earlier*/, const Box& /*later*/) { return true; });
  }
}

}  // namespace copyplan::detail

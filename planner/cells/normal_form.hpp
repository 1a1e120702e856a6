#pragma once

// The *normal form* of a list is that of a `Region`: disjoint boxes, none empty, in the order of
// their beginnings along the first axis. Whatever follows then touches each element once.

#include <memory_resource>

#include "cells/box_list.hpp"
#include "common/checks.hpp"
#include "copyplan/planner/ranges.hpp"

namespace copyplan::detail {

/// Rewrites boxes, none of them empty, as their union in normal form.
void normalise(BoxList& boxes, std::pmr::memory_resource* memory);

/// The same for the cells of a map, which are disjoint: it puts together what the map has cut.
void mend_cells(BoxList& cells, std::pmr::memory_resource* memory);

/// Whether the boxes have the rank of `bounds`, lie inside it and are not empty.
inline bool all_inside(BoxSpan boxes, const Box& bounds) {
  const std::size_t rank = boxes.rank();
  if (!bounds.has(rank - 1) || bounds.has(rank)) return boxes.empty();
  for (std::size_t i = 0; i < boxes.size(); ++i) {
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const auto [begin, end] = boxes.axes(i)[axis];
      if (begin < bounds[axis].begin || end <= begin || bounds[axis].end < end) return false;
    }
  }
  return true;
}

/// Whether each box begins, along the first axis, where the one before it has ended or later.
inline bool are_stacked(BoxSpan boxes) {
  for (std::size_t i = 1; i < boxes.size(); ++i) {
    if (boxes.axes(i)->begin < boxes.axes(i - 1)->end) return false;
  }
  return true;
}

/// A caller's list in normal form: where it lies if it is so already, or else written to `room`.
/// Throws if a member leaves `bounds`, which `bounds_name()` then names.
template <class Name>
BoxSpan normal_form(const Ranges& ranges, const Box& bounds, Name bounds_name, BoxList& room,
                    std::pmr::memory_resource* memory) {
  if (ranges.is_packed() && all_inside(ranges.packed(), bounds)) [[likely]] {
    if (ranges.is_region() || are_stacked(ranges.packed())) return ranges.packed();
    room.clear(bounds.rank());
    room.append(ranges.packed());
  } else {
    room.clear(bounds.rank());
    ranges.for_each([&](const Box& box) {
      if (admit(box, bounds, bounds_name)) room.push_back(box);
    });
  }
  normalise(room, memory);
  return room.span();
}

}  // namespace copyplan::detail

#pragma once

// The *normal form* of a list is that of a `Region`: disjoint boxes, none empty, in the order of
// their beginnings along the first axis. Whatever follows then touches each element once.

#include <functional>
#include <memory_resource>

#include "cells/box_list.hpp"
#include "common/checks.hpp"
#include "common/with_rank.hpp"
#include "copyplan/planner/ranges.hpp"

namespace copyplan::detail {

/// Rewrites boxes, none of them empty, as their union in normal form.
void normalise(BoxList& boxes, std::pmr::memory_resource* memory);

/// The same for the cells of a map, which are disjoint: it puts together what the map has cut.
void mend_cells(BoxList& cells, std::pmr::memory_resource* memory);

/// Whether a packed box lies inside `bounds` and is not empty.
inline bool is_proper(const Range* box, const Box& bounds, auto rank) {
  bool is_so = true;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const auto [begin, end] = box[axis];
    const auto [least, most] = bounds[axis];
    is_so &= (least <= begin) & (begin < end) & (end <= most);
  }
  return is_so;
}

/// Whether the list can be used where it lies: it is packed, in normal form and inside `bounds`.
/// Of lists that are not regions, this knows only those where each box follows the one before it
/// along the first axis.
inline bool is_ready(const Ranges& ranges, const Box& bounds) {
  const BoxSpan boxes = ranges.packed();
  if (!ranges.is_packed() || !bounds.has(boxes.rank() - 1) || bounds.has(boxes.rank()))
    return false;
  return with_rank(boxes.rank(), [&](auto rank) {
    const bool is_region = ranges.is_region();
    const Range* box = boxes.axes(0);
    Index stacked_to = 0;
    for (std::size_t left = boxes.size(); left > 0; --left, box += rank) {
      if (!is_proper(box, bounds, rank) || (box->begin < stacked_to && !is_region)) return false;
      stacked_to = box->end;
    }
    return true;
  });
}

/// Writes a list's members that are not empty to `room`. Calls `doubt(box)` for each that may break
/// a rule.
void pack(const Ranges& ranges, const Box& bounds, const std::function<void(const Box&)>& doubt,
          BoxList& room);

/// A caller's list in normal form: where it lies if it is so already, or else written to `room`.
/// Throws if a member leaves `bounds`, which `bounds_name()` then names.
template <class Name>
BoxSpan normal_form(const Ranges& ranges, const Box& bounds, Name bounds_name, BoxList& room,
                    std::pmr::memory_resource* memory) {
  if (ranges.is_packed() && ranges.packed().empty()) return {nullptr, 0, bounds.rank()};
  if (is_ready(ranges, bounds)) [[likely]] {
    return ranges.packed();
  }
  const auto doubt = [&](const Box& box) { admit(box, bounds, bounds_name); };
  pack(ranges, bounds, std::cref(doubt), room);
  normalise(room, memory);
  return room.span();
}

}  // namespace copyplan::detail

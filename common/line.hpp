#pragma once

#include <memory_resource>
#include <span>
#include <vector>

#include "common/checks.hpp"
#include "copyplan/planner/ranges.hpp"

// A line is a set of elements in one dimension: ranges that ascend, none empty and none
// overlapping. Long lists are kept in this form, which is a third the size of their boxes.

namespace copyplan::detail {

using Line = std::pmr::vector<Range>;

/// Whether the ranges are a line inside `bounds`.
bool is_line(std::span<const Range> ranges, Range bounds);

/// Rewrites ranges, none of them empty, as the line of their union.
void make_line(Line& ranges);

/// A list as a line: the list itself if it is one, or else written to `room`. Throws as `admit`.
template <class Name>
std::span<const Range> line_of(const Ranges& ranges, const Box& bounds, Name bounds_name,
                               Line& room) {
  if (!ranges.as_array().empty() && is_line(ranges.as_array(), bounds[0])) return ranges.as_array();
  room.clear();
  room.reserve(ranges.size_hint());
  ranges.for_each([&](const Box& box) {
    if (admit(box, bounds, bounds_name)) room.push_back(box[0]);
  });
  make_line(room);
  return room;
}

}  // namespace copyplan::detail

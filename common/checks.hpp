#pragma once

#include <algorithm>
#include <string_view>

#include "common/fail.hpp"

namespace copyplan::detail {

inline bool is_inside(Range range, Range bounds) {
  return bounds.begin <= range.begin && range.begin <= range.end && range.end <= bounds.end;
}

/// Whether a box has the rank of `bounds`, is not reversed and lies inside.
inline bool is_inside(const Box& box, const Box& bounds) {
  for (std::size_t axis = 0; box.has(axis) || bounds.has(axis); ++axis) {
    if (!is_inside(box[axis], bounds[axis])) return false;
  }
  return true;
}

inline bool is_reversed(const Box& box) {
  return std::ranges::any_of(box.axes(), [](Range range) { return range.end < range.begin; });
}

/// Says why `is_inside` fails.
[[noreturn]] inline void reject_box(const Box& box, const Box& bounds, std::string_view what,
                                    std::string_view bounds_name) {
  if (box.rank() != bounds.rank()) {
    invalid(what, ' ', box, " has ", box.rank(), box.rank() == 1 ? " dimension" : " dimensions",
            ", but the array has ", bounds.rank(),
            box.rank() == 1
                ? "; bare braces make a list of ranges, and Box{{0, 5}, {0, 9}} makes one box"
                : "");
  }
  if (is_reversed(box)) invalid(what, ' ', box, " ends before it begins");
  invalid(what, ' ', box, " lies outside ", bounds_name, ", ", bounds);
}

/// Whether a member of a list of ranges holds any elements. Throws unless they are in `bounds`,
/// which `bounds_name()` then names.
template <class Name>
bool admit(const Box& box, const Box& bounds, Name bounds_name) {
  if (is_inside(box, bounds)) [[likely]] {
    return !box.empty();
  }
  if (box.empty() && !is_reversed(box) && box.rank() == bounds.rank()) return false;
  reject_box(box, bounds, "range", bounds_name());
}

}  // namespace copyplan::detail

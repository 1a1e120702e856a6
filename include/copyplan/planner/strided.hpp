#pragma once

#include "copyplan/planner/layout.hpp"

namespace copyplan {

/// The shape of one strided copy: `planes` times `rows` runs of `width` bytes.
struct Extent {
  Index width = 0;
  Index rows = 1;
  Index planes = 1;

  [[nodiscard]] constexpr Index bytes() const { return width * rows * planes; }
  [[nodiscard]] constexpr unsigned dims() const { return planes > 1 ? 3 : rows > 1 ? 2 : 1; }
  bool operator==(const Extent&) const = default;
};

/// A copy's shape with the pitches at both ends. A pitch that the extent does not use is zero.
struct Strided {
  Extent extent;
  Pitch from;
  Pitch to;

  /// Repeats the copy `count` times along a slower axis, in as few dimensions as will do.
  constexpr void repeat(Index count, Index from_stride, Index to_stride) {
    if (count == 1) return;
    if (extent.rows == 1) {
      if (from_stride == extent.width && to_stride == extent.width) {
        extent.width *= count;
      } else {
        extent.rows = count, from.row = from_stride, to.row = to_stride;
      }
    } else if (from_stride == extent.rows * from.row && to_stride == extent.rows * to.row) {
      extent.rows *= count;
    } else {
      extent.planes = count, from.plane = from_stride, to.plane = to_stride;
    }
  }
};

/// The strided copy of fewest dimensions that moves `box` between two layouts.
inline Strided strided(const Box& box, const Layout& from, const Layout& to) {
  Strided copy{{box[2].size() * from.element_bytes()}, {}, {}};
  copy.repeat(box[1].size(), from.stride(1), to.stride(1));
  copy.repeat(box[0].size(), from.stride(0), to.stride(0));
  return copy;
}

}  // namespace copyplan

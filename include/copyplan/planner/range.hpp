#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <span>

// Marks what kernels may call.
#ifdef __CUDACC__
#define COPYPLAN_HOST_DEVICE __host__ __device__
#else
#define COPYPLAN_HOST_DEVICE
#endif

namespace copyplan {

using Index = std::uint64_t;

/// No array and no replica's storage reaches this many bytes.
inline constexpr Index kByteLimit = Index{1} << 63;
inline constexpr std::size_t kMaxRank = 8;

/// The elements from `begin` up to, but not including, `end`.
struct Range {
  Index begin = 0;
  Index end = 0;

  [[nodiscard]] COPYPLAN_HOST_DEVICE constexpr bool empty() const { return end <= begin; }
  [[nodiscard]] COPYPLAN_HOST_DEVICE constexpr Index size() const { return end - begin; }
  constexpr auto operator<=>(const Range&) const = default;
};

/// One range per dimension, slowest first. A `Range` converts to a box of one dimension.
class Box {
 public:
  /// Stands in for each dimension that a box lacks. It is one element long and outside every
  /// array, so all ranks share one arithmetic and boxes of different rank never meet.
  static constexpr Range kNoAxis{~Index{0} - 1, ~Index{0}};

  /// A box of rank 0. As a replica's window it means the whole array.
  constexpr Box() = default;
  constexpr Box(Index begin, Index end) : Box(Range{begin, end}) {}
  constexpr Box(Range range) : Box(range, kNoAxis) {}
  constexpr Box(Range a, Range b, Range c = kNoAxis, Range d = kNoAxis, Range e = kNoAxis,
                Range f = kNoAxis, Range g = kNoAxis, Range h = kNoAxis)
      : axes_{a, b, c, d, e, f, g, h} {}
  /// Takes at most `kMaxRank` ranges.
  constexpr explicit Box(std::span<const Range> axes) {
    for (std::size_t axis = 0; axis < kMaxRank && axis < axes.size(); ++axis) {
      axes_[axis] = axes[axis];
    }
  }

  constexpr Range& operator[](std::size_t axis) { return axes_[axis]; }
  constexpr const Range& operator[](std::size_t axis) const { return axes_[axis]; }
  [[nodiscard]] constexpr std::span<const Range> axes() const { return {axes_.data(), rank()}; }

  /// Whether the box has this dimension.
  [[nodiscard]] constexpr bool has(std::size_t axis) const {
    return axis < kMaxRank && axes_[axis].begin != kNoAxis.begin;
  }
  [[nodiscard]] constexpr std::size_t rank() const {
    std::size_t count = 0;
    while (has(count)) ++count;
    return count;
  }
  [[nodiscard]] constexpr bool empty() const {
    for (std::size_t axis = 0; has(axis); ++axis) {
      if (axes_[axis].empty()) return true;
    }
    return false;
  }
  /// The number of elements.
  [[nodiscard]] constexpr Index size() const {
    Index elements = 1;
    for (std::size_t axis = 0; has(axis); ++axis) elements *= axes_[axis].size();
    return elements;
  }
  /// This box with `margin` more elements on every side, stopping at index 0.
  [[nodiscard]] constexpr Box grown(Index margin) const {
    Box box = *this;
    for (std::size_t axis = 0; has(axis); ++axis) {
      box[axis].begin -= margin < box[axis].begin ? margin : box[axis].begin;
      box[axis].end += margin;
    }
    return box;
  }
  /// Boxes are ordered by their ranges, slowest first.
  constexpr auto operator<=>(const Box&) const = default;

 private:
  std::array<Range, kMaxRank> axes_{kNoAxis, kNoAxis, kNoAxis, kNoAxis,
                                    kNoAxis, kNoAxis, kNoAxis, kNoAxis};
};

/// The elements in both; empty, but never reversed, if there are none.
constexpr Range intersection(Range a, Range b) {
  const Index begin = a.begin > b.begin ? a.begin : b.begin;
  const Index end = a.end < b.end ? a.end : b.end;
  return {begin, end > begin ? end : begin};
}
constexpr Box intersection(const Box& a, const Box& b) {
  Box common;
  for (std::size_t axis = 0; a.has(axis) || b.has(axis); ++axis) {
    common[axis] = intersection(a[axis], b[axis]);
    // An axis that only one of them has is kept, and is empty.
    if (a.has(axis) != b.has(axis)) common[axis] = {};
  }
  return common;
}

/// The smallest range or box around two that are not empty.
constexpr Range hull(Range a, Range b) {
  return {a.begin < b.begin ? a.begin : b.begin, a.end > b.end ? a.end : b.end};
}
constexpr Box hull(const Box& a, const Box& b) {
  Box around;
  for (std::size_t axis = 0; a.has(axis); ++axis) around[axis] = hull(a[axis], b[axis]);
  return around;
}

constexpr bool overlaps(Range a, Range b) { return !intersection(a, b).empty(); }
constexpr bool overlaps(const Box& a, const Box& b) {
  for (std::size_t axis = 0; a.has(axis) || b.has(axis); ++axis) {
    if (!overlaps(a[axis], b[axis])) return false;
  }
  return true;
}

/// Whether every element of `inner` is in `outer`.
constexpr bool covers(Range outer, Range inner) {
  return inner.empty() || (outer.begin <= inner.begin && inner.end <= outer.end);
}
constexpr bool covers(const Box& outer, const Box& inner) {
  for (std::size_t axis = 0; outer.has(axis) || inner.has(axis); ++axis) {
    if (!covers(outer[axis], inner[axis])) return inner.empty();
  }
  return true;
}

/// Prints `[0, 10)` and `[0, 10) x [4, 8)`.
std::ostream& operator<<(std::ostream& out, Range range);
std::ostream& operator<<(std::ostream& out, const Box& box);

}  // namespace copyplan

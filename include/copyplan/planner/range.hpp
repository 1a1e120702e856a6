#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <iosfwd>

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
inline constexpr std::size_t kMaxRank = 3;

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
  constexpr Box(Index begin, Index end) : axes_{{{begin, end}, kNoAxis, kNoAxis}} {}
  constexpr Box(Range range) : axes_{range, kNoAxis, kNoAxis} {}
  constexpr Box(Range rows, Range columns) : axes_{rows, columns, kNoAxis} {}
  constexpr Box(Range planes, Range rows, Range columns) : axes_{planes, rows, columns} {}

  constexpr Range& operator[](std::size_t axis) { return axes_[axis]; }
  constexpr const Range& operator[](std::size_t axis) const { return axes_[axis]; }

  [[nodiscard]] constexpr std::size_t rank() const {
    return axes_[2] != kNoAxis ? 3 : axes_[1] != kNoAxis ? 2 : axes_[0] != kNoAxis ? 1 : 0;
  }
  [[nodiscard]] constexpr bool empty() const {
    return axes_[0].empty() || axes_[1].empty() || axes_[2].empty();
  }
  /// The number of elements.
  [[nodiscard]] constexpr Index size() const {
    return axes_[0].size() * axes_[1].size() * axes_[2].size();
  }
  /// This box with `margin` more elements on every side, stopping at index 0.
  [[nodiscard]] constexpr Box grown(Index margin) const {
    Box box = *this;
    for (std::size_t axis = 0; axis < rank(); ++axis) {
      box[axis].begin -= margin < box[axis].begin ? margin : box[axis].begin;
      box[axis].end += margin;
    }
    return box;
  }
  constexpr bool operator==(const Box&) const = default;

 private:
  std::array<Range, kMaxRank> axes_{kNoAxis, kNoAxis, kNoAxis};
};

/// The elements in both; empty, but never reversed, if there are none.
constexpr Range intersection(Range a, Range b) {
  const Index begin = a.begin > b.begin ? a.begin : b.begin;
  const Index end = a.end < b.end ? a.end : b.end;
  return {begin, end > begin ? end : begin};
}
constexpr Box intersection(const Box& a, const Box& b) {
  return {intersection(a[0], b[0]), intersection(a[1], b[1]), intersection(a[2], b[2])};
}

/// The smallest range or box around two that are not empty.
constexpr Range hull(Range a, Range b) {
  return {a.begin < b.begin ? a.begin : b.begin, a.end > b.end ? a.end : b.end};
}
constexpr Box hull(const Box& a, const Box& b) {
  return {hull(a[0], b[0]), hull(a[1], b[1]), hull(a[2], b[2])};
}

constexpr bool overlaps(Range a, Range b) { return !intersection(a, b).empty(); }
constexpr bool overlaps(const Box& a, const Box& b) { return !intersection(a, b).empty(); }

/// Whether every element of `inner` is in `outer`.
constexpr bool covers(Range outer, Range inner) {
  return inner.empty() || (outer.begin <= inner.begin && inner.end <= outer.end);
}
constexpr bool covers(const Box& outer, const Box& inner) {
  return inner.empty() ||
         (covers(outer[0], inner[0]) && covers(outer[1], inner[1]) && covers(outer[2], inner[2]));
}

/// Prints `[0, 10)` and `[0, 10) x [4, 8)`.
std::ostream& operator<<(std::ostream& out, Range range);
std::ostream& operator<<(std::ostream& out, const Box& box);

}  // namespace copyplan

#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>

#include "copyplan/planner/error.hpp"
#include "copyplan/planner/layout.hpp"

namespace copyplan {

/// Bytes from one thing to the next, forwards or backwards.
using Stride = std::int64_t;

constexpr Index magnitude(Stride stride) {
  return stride < 0 ? 0 - static_cast<Index>(stride) : static_cast<Index>(stride);
}

/// One axis of a strided copy: `count` steps, each of `from` bytes in the source and `to` bytes in
/// the destination. A source stride of zero repeats the source.
struct Axis {
  Index count = 1;
  Stride from = 0;
  Stride to = 0;

  bool operator==(const Axis&) const = default;
};

/// `planes` times `rows` runs of `width` bytes.
struct Extent {
  Index width = 0;
  Index rows = 1;
  Index planes = 1;

  [[nodiscard]] constexpr Index bytes() const { return width * rows * planes; }
  [[nodiscard]] constexpr unsigned dims() const { return planes > 1 ? 3 : rows > 1 ? 2 : 1; }
  bool operator==(const Extent&) const = default;
};

/// A copy as CUDA's 2D and 3D calls take it. A pitch that the extent does not use is zero.
struct Pitched {
  Extent extent;
  Pitch from;
  Pitch to;
};

/// The shape of a copy: a contiguous run of `width` bytes, repeated along up to eight axes. The
/// order of the axes does not change what is copied.
///
///     Strided(4, {{rows, 4 * columns, 4}, {columns, 4, 4 * rows}})  // Transposes floats.
class Strided {
 public:
  static constexpr std::size_t kMaxAxes = 8;

  /// No bytes.
  constexpr Strided() = default;
  constexpr explicit Strided(Index width) : width_(width) {}
  constexpr Strided(Index width, std::span<const Axis> axes) : width_(width) {
    for (const Axis& axis : axes) repeat(axis);
  }
  constexpr Strided(Index width, std::initializer_list<Axis> axes)
      : Strided(width, std::span(axes.begin(), axes.size())) {}
  /// Rows and planes. A pitch of zero is dense.
  constexpr Strided(Extent extent, Pitch from, Pitch to) : width_(extent.width) {
    const auto pitch_or = [](Index pitch, Index dense) {
      constexpr Index kLongest = kByteLimit - 1;  // A longer one must not turn negative.
      return static_cast<Stride>(pitch == 0 ? dense : pitch < kLongest ? pitch : kLongest);
    };
    const Axis rows{extent.rows, pitch_or(from.row, width_), pitch_or(to.row, width_)};
    repeat(rows);
    repeat({extent.planes, pitch_or(from.plane, rows.count * static_cast<Index>(rows.from)),
            pitch_or(to.plane, rows.count * static_cast<Index>(rows.to))});
  }

  /// Adds an axis, unless it has one step. Throws `too_large` at the ninth.
  constexpr void repeat(const Axis& axis) {
    if (axis.count == 1) return;
    if (rank_ == kMaxAxes) throw Error(ErrorCode::too_large, "a strided copy has at most 8 axes");
    axes_[rank_++] = axis;
  }

  [[nodiscard]] constexpr Index width() const { return width_; }
  [[nodiscard]] constexpr std::span<const Axis> axes() const { return {axes_.data(), rank_}; }
  /// The axes, and one for the run.
  [[nodiscard]] constexpr unsigned dims() const { return static_cast<unsigned>(rank_) + 1; }
  [[nodiscard]] constexpr Index runs() const {
    Index product = 1;
    for (const Axis& axis : axes()) product *= axis.count;
    return product;
  }
  [[nodiscard]] constexpr Index bytes() const { return width_ * runs(); }
  [[nodiscard]] constexpr bool empty() const {
    for (const Axis& axis : axes()) {
      if (axis.count == 0) return true;
    }
    return width_ == 0;
  }

  /// The same copy in its fewest dimensions, with the destination's fastest axis first.
  [[nodiscard]] constexpr Strided reduced() const {
    Strided shape = *this;
    shape.reduce();
    return shape;
  }
  constexpr void reduce() {
    sort_axes();
    merge_axes();
  }

  /// The copy that goes the other way.
  [[nodiscard]] constexpr Strided reversed() const {
    Strided shape(width_);
    for (const Axis& axis : axes()) shape.repeat({axis.count, axis.to, axis.from});
    return shape;
  }

  /// The axes as rows and planes, if there are at most two and they nest that way on both sides.
  [[nodiscard]] constexpr std::optional<Pitched> pitched() const {
    if (rank_ > 2) return std::nullopt;
    const Axis rows = rank_ > 0 ? axes_[0] : Axis{};
    const Axis planes = rank_ > 1 ? axes_[1] : Axis{};
    const auto nests = [&](Stride row, Stride plane) {
      return row >= 0 && plane >= 0 && (rank_ < 1 || magnitude(row) >= width_) &&
             (rank_ < 2 || magnitude(plane) >= (rows.count - 1) * magnitude(row) + width_);
    };
    if (!nests(rows.from, planes.from) || !nests(rows.to, planes.to)) return std::nullopt;
    return Pitched{{width_, rows.count, planes.count},
                   {magnitude(rows.from), magnitude(planes.from)},
                   {magnitude(rows.to), magnitude(planes.to)}};
  }

  /// Calls `see(from, to)` with the offsets of each run, given those of the first. The first axis
  /// varies fastest.
  template <class See>
  constexpr void for_each_run(Index from, Index to, See&& see) const {
    if (empty()) return;
    if (rank_ == 0) return see(from, to);
    walk(rank_, from, to, see);
  }

  constexpr bool operator==(const Strided&) const = default;

 private:
  constexpr void sort_axes() {
    for (std::size_t sorted = 1; sorted < rank_; ++sorted) {
      const Axis axis = axes_[sorted];
      std::size_t place = sorted;
      for (; place > 0 && magnitude(axes_[place - 1].to) > magnitude(axis.to); --place) {
        axes_[place] = axes_[place - 1];
      }
      axes_[place] = axis;
    }
  }

  // An axis joins the one before it, or the run, if it goes on where that ends on both sides.
  constexpr void merge_axes() {
    const auto continues = [](const Axis& inner, const Axis& outer) {
      return static_cast<Index>(outer.from) == inner.count * static_cast<Index>(inner.from) &&
             static_cast<Index>(outer.to) == inner.count * static_cast<Index>(inner.to);
    };
    std::size_t kept = 0;
    for (std::size_t i = 0; i < rank_; ++i) {
      const Axis axis = axes_[i];
      axes_[i] = {};
      if (kept == 0 && continues({width_, 1, 1}, axis)) {
        width_ *= axis.count;
      } else if (kept > 0 && continues(axes_[kept - 1], axis)) {
        axes_[kept - 1].count *= axis.count;
      } else {
        axes_[kept++] = axis;
      }
    }
    rank_ = kept;
  }

  // Offsets wrap around, which subtracts a negative stride.
  template <class See>
  constexpr void walk(std::size_t rank, Index from, Index to, See& see) const {
    const Axis axis = axes_[rank - 1];
    for (Index step = 0; step < axis.count; ++step) {
      if (rank == 1) {
        see(from, to);
      } else {
        walk(rank - 1, from, to, see);
      }
      from += static_cast<Index>(axis.from);
      to += static_cast<Index>(axis.to);
    }
  }

  Index width_ = 0;
  std::size_t rank_ = 0;
  std::array<Axis, kMaxAxes> axes_{};  // Those past `rank_` keep their default value.
};

/// The strided copy of fewest dimensions that moves `box` between two layouts.
inline Strided strided(const Box& box, const Layout& from, const Layout& to) {
  Strided copy(from.element_bytes());
  // The last axis is usually the fastest, which leaves nothing to sort.
  for (std::size_t axis = box.rank(); axis-- > 0;) {
    copy.repeat({box[axis].size(), static_cast<Stride>(from.stride(axis)),
                 static_cast<Stride>(to.stride(axis))});
  }
  copy.reduce();
  return copy;
}

}  // namespace copyplan

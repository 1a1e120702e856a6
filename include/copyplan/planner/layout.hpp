#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "copyplan/planner/range.hpp"

namespace copyplan {

/// An array's extents, slowest first, and the size of its elements: `Shape({rows, columns}, 4)`.
class Shape {
 public:
  Shape() = default;
  Shape(std::span<const Index> extents, Index element_bytes);
  Shape(std::initializer_list<Index> extents, Index element_bytes)
      : Shape(std::span(extents.begin(), extents.size()), element_bytes) {}

  [[nodiscard]] std::size_t rank() const { return rank_; }
  [[nodiscard]] const Box& whole() const { return whole_; }
  [[nodiscard]] Index element_bytes() const { return element_bytes_; }
  [[nodiscard]] Index bytes() const { return whole_.size() * element_bytes_; }
  bool operator==(const Shape&) const = default;

 private:
  Box whole_{0, 0};
  std::size_t rank_ = 1;
  Index element_bytes_ = 1;
};

/// Bytes from one row, and from one plane, to the next. Zero means dense.
struct Pitch {
  Index row = 0;
  Index plane = 0;

  bool operator==(const Pitch&) const = default;
};

/// Bytes between neighbours along each axis, slowest axis first: `{4, 4 * rows}` is a column-major
/// matrix of floats. They may be in any order of size.
class Strides {
 public:
  Strides() = default;  ///< None are given.
  Strides(std::span<const Index> bytes);
  Strides(std::initializer_list<Index> bytes) : Strides(std::span(bytes.begin(), bytes.size())) {}

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  Index operator[](std::size_t axis) const { return bytes_[axis]; }
  [[nodiscard]] const Index* begin() const { return bytes_.data(); }
  [[nodiscard]] const Index* end() const { return bytes_.data() + size_; }
  bool operator==(const Strides&) const = default;

 private:
  std::array<Index, kMaxRank> bytes_{};
  std::size_t size_ = 0;
};

/// Where a replica stores each element of its window.
class Layout {
 public:
  Layout() = default;
  /// Row-major, dense or pitched. A `window` of rank 0 is the whole array.
  explicit Layout(const Shape& shape, const Box& window = {}, Pitch pitch = {});
  /// With a stride for each axis. Taken by rising stride, each axis must step over all that the
  /// axes before it span, so that no two elements share a byte.
  static Layout with_strides(const Shape& shape, const Box& window, const Strides& strides);

  [[nodiscard]] const Box& window() const { return window_; }
  [[nodiscard]] Index element_bytes() const { return element_bytes_; }
  /// Bytes between neighbours along an axis.
  [[nodiscard]] Index stride(std::size_t axis) const { return strides_[axis]; }
  [[nodiscard]] Strides strides() const { return std::span(strides_.data(), window_.rank()); }
  /// The strides of rows and planes. They describe the whole layout only if it `is_pitched`.
  [[nodiscard]] Pitch pitch() const;
  [[nodiscard]] bool is_pitched() const;

  /// The storage that the window needs, with the padding after its last row or plane.
  [[nodiscard]] Index bytes() const;
  /// Bytes from the start of the storage to the first element of a box inside the window.
  [[nodiscard]] Index offset(const Box& box) const {
    Index bytes = 0;
    for (std::size_t axis = 0; window_.has(axis); ++axis) {
      bytes += (box[axis].begin - window_[axis].begin) * strides_[axis];
    }
    return bytes;
  }
  /// Bytes from the start of the storage to the end of the last element of such a box, or zero if
  /// it is empty. Pieces of one allocation need `reach(window())` bytes, and no padding.
  [[nodiscard]] Index reach(const Box& box) const;
  bool operator==(const Layout&) const = default;

 private:
  Box window_{0, 0};
  std::array<Index, kMaxRank> strides_{1, 1, 1, 1, 1, 1, 1, 1};
  Index element_bytes_ = 1;
};

}  // namespace copyplan

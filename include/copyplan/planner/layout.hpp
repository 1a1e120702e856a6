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

/// Where a replica stores each element of its window.
class Layout {
 public:
  Layout() = default;
  /// A `window` of rank 0 is the whole array.
  explicit Layout(const Shape& shape, const Box& window = {}, Pitch pitch = {});

  [[nodiscard]] const Box& window() const { return window_; }
  [[nodiscard]] Index element_bytes() const { return strides_.back(); }
  /// Bytes between neighbours along an axis.
  [[nodiscard]] Index stride(std::size_t axis) const { return strides_[axis]; }
  [[nodiscard]] Pitch pitch() const {
    const std::size_t rank = window_.rank();
    return {rank > 1 ? strides_[rank - 2] : 0, rank > 2 ? strides_[0] : 0};
  }
  /// The storage that the window needs, padding included.
  [[nodiscard]] Index bytes() const { return window_[0].size() * strides_[0]; }

  /// Bytes from the start of the storage to the first element of a box inside the window.
  [[nodiscard]] Index offset(const Box& box) const {
    return (box[0].begin - window_[0].begin) * strides_[0] +
           (box[1].begin - window_[1].begin) * strides_[1] +
           (box[2].begin - window_[2].begin) * strides_[2];
  }
  bool operator==(const Layout&) const = default;

 private:
  Box window_{0, 0};
  std::array<Index, kMaxRank> strides_{1, 1, 1};
};

}  // namespace copyplan

#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <iterator>
#include <vector>

#include "copyplan/planner/range.hpp"

namespace copyplan {

/// A view of boxes that are packed by rank: the ranges of one box, then those of the next. A range
/// in one dimension takes 16 bytes. Lists of boxes have this form from a request to a backend.
class BoxSpan {
 public:
  class Iterator {
   public:
    using iterator_category = std::input_iterator_tag;
    using iterator_concept = std::forward_iterator_tag;
    using value_type = Box;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    Iterator(const Range* axes, std::size_t rank) : axes_(axes), rank_(rank) {}

    Box operator*() const { return Box(std::span(axes_, rank_)); }
    Iterator& operator++() {
      axes_ += rank_;
      return *this;
    }
    Iterator operator++(int) {
      const Iterator before = *this;
      ++*this;
      return before;
    }
    bool operator==(const Iterator& other) const { return axes_ == other.axes_; }

   private:
    const Range* axes_ = nullptr;
    std::size_t rank_ = 1;
  };

  BoxSpan() = default;
  BoxSpan(const Range* axes, std::size_t count, std::size_t rank)
      : axes_(axes), count_(count), rank_(rank) {}
  /// A view of this one box.
  explicit BoxSpan(const Box& box) : BoxSpan(&box[0], 1, box.rank()) {}

  /// The number of boxes.
  [[nodiscard]] std::size_t size() const { return count_; }
  [[nodiscard]] bool empty() const { return count_ == 0; }
  [[nodiscard]] std::size_t rank() const { return rank_; }

  /// The `rank()` ranges of one box, where they lie. A long loop is fastest through these.
  [[nodiscard]] const Range* axes(std::size_t index) const { return axes_ + index * rank_; }
  Box operator[](std::size_t index) const { return Box(std::span(axes(index), rank_)); }
  [[nodiscard]] Iterator begin() const { return {axes_, rank_}; }
  [[nodiscard]] Iterator end() const { return {axes(count_), rank_}; }
  [[nodiscard]] BoxSpan subspan(std::size_t first, std::size_t count) const {
    return {axes(first), count, rank_};
  }

  /// The box around them all. There must be at least one.
  [[nodiscard]] Box bounds() const;

 private:
  const Range* axes_ = nullptr;
  std::size_t count_ = 0;
  std::size_t rank_ = 1;
};

namespace detail {

/// Packed boxes that lists, regions and schedules share. Only a sole owner may change them.
struct SharedAxes : boost::intrusive_ref_counter<SharedAxes> {
  explicit SharedAxes(std::vector<Range> ranges) : axes(std::move(ranges)) {}
  std::vector<Range> axes;
};
using AxesOwner = boost::intrusive_ptr<SharedAxes>;

}  // namespace detail
}  // namespace copyplan

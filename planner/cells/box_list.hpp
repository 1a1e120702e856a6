#pragma once

#include <optional>
#include <vector>

#include "copyplan/planner/box_span.hpp"

namespace copyplan::detail {

/// Whether two packed boxes have the same range along every axis but one.
inline bool same_across(const Range* a, const Range* b, std::size_t rank, std::size_t but) {
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (axis != but && a[axis] != b[axis]) return false;
  }
  return true;
}

/// The first axis along which two packed boxes differ, or `rank` if they are the same.
inline std::size_t first_difference(const Range* a, const Range* b, std::size_t rank) {
  std::size_t axis = 0;
  while (axis < rank && a[axis] == b[axis]) ++axis;
  return axis;
}

/// Whether boxes are *in line*: they differ along this axis only, and ascend along it. Such boxes
/// are a problem of one dimension.
inline bool are_in_line(BoxSpan boxes, std::size_t axis) {
  for (std::size_t i = 1; i < boxes.size(); ++i) {
    const Range* const box = boxes.axes(i);
    const Range* const before = boxes.axes(i - 1);
    if (box[axis].begin < before[axis].end || !same_across(box, before, boxes.rank(), axis)) {
      return false;
    }
  }
  return true;
}

/// Owns packed boxes while they are being collected.
class BoxList {
 public:
  explicit BoxList(std::size_t rank = 1) : rank_(rank) {}

  void clear(std::size_t rank) {
    axes.clear();
    rank_ = rank;
  }
  void append(BoxSpan boxes) { axes.insert(axes.end(), boxes.axes(0), boxes.axes(boxes.size())); }
  void push_back(const Box& box) {
    for (std::size_t axis = 0; axis < rank_; ++axis) axes.push_back(box[axis]);
  }
  /// Extends the last box instead, where this one continues it.
  void push_or_extend(const Box& box) {
    if (!axes.empty()) {
      Range* const last = &axes[axes.size() - rank_];
      const std::size_t axis = first_difference(last, &box[0], rank_);
      if (axis < rank_ && last[axis].end == box[axis].begin &&
          same_across(last, &box[0], rank_, axis)) {
        last[axis].end = box[axis].end;
        return;
      }
    }
    push_back(box);
  }

  [[nodiscard]] std::size_t rank() const { return rank_; }
  [[nodiscard]] std::size_t size() const { return axes.size() / rank_; }
  [[nodiscard]] BoxSpan span() const { return {axes.data(), size(), rank_}; }

  std::vector<Range> axes;

 private:
  std::size_t rank_;
};

}  // namespace copyplan::detail

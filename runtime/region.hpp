#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "copyplan/planner/ranges.hpp"

namespace copyplan::detail {

/// Boxes that some work touches. It never changes and is cheap to copy; one box allocates nothing.
class Region {
 public:
  Region() = default;
  explicit Region(const Box& box) : bounds_(box) {}
  /// None of the boxes is empty, and there is at least one.
  explicit Region(std::vector<Box> boxes) : bounds_(boxes.front()) {
    if (boxes.size() == 1) return;
    bool is_sorted = true;
    for (Index previous = 0; const Box& box : boxes) {
      bounds_ = hull(bounds_, box);
      is_sorted &= std::exchange(previous, box[0].begin) <= box[0].begin;
    }
    if (!is_sorted) std::ranges::sort(boxes, {}, [](const Box& box) { return box[0].begin; });
    boxes_ = std::make_shared<const std::vector<Box>>(std::move(boxes));
  }

  [[nodiscard]] bool empty() const { return bounds_.empty(); }
  [[nodiscard]] const Box& bounds() const { return bounds_; }
  [[nodiscard]] std::span<const Box> boxes() const {
    return boxes_ ? std::span(*boxes_) : std::span(&bounds_, empty() ? 0 : 1);
  }
  /// May say no where it does.
  [[nodiscard]] bool surely_covers(const Region& other) const {
    return !boxes_ && covers(bounds_, other.bounds_);
  }

  /// A sweep along the first axis.
  [[nodiscard]] bool overlaps(const Region& other) const {
    if (!copyplan::overlaps(bounds_, other.bounds_)) return false;
    std::span<const Box> a = boxes();
    std::span<const Box> b = other.boxes();
    for (; !a.empty() && !b.empty(); a = a.subspan(1)) {
      if (b.front()[0].begin < a.front()[0].begin) std::swap(a, b);
      for (auto box = b.begin(); box != b.end() && (*box)[0].begin < a.front()[0].end; ++box) {
        if (copyplan::overlaps(a.front(), *box)) return true;
      }
    }
    return false;
  }

 private:
  Box bounds_{0, 0};
  std::shared_ptr<const std::vector<Box>> boxes_;  // By their beginnings along the first axis.
};

}  // namespace copyplan::detail

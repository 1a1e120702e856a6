#pragma once

#include <memory>
#include <span>
#include <vector>

#include "copyplan/planner/ranges.hpp"

namespace copyplan::detail {

/// Elements that some work touches. It never changes and is cheap to copy; one box allocates
/// nothing.
class Region {
 public:
  Region() = default;
  explicit Region(const Box& box) : bounds_(box) {}
  /// None of the boxes is empty.
  explicit Region(std::vector<Box> boxes);
  /// The ranges ascend, and none is empty. They last as long as `owner`.
  Region(std::span<const Range> line, std::shared_ptr<const void> owner);

  [[nodiscard]] bool empty() const { return bounds_.empty(); }
  [[nodiscard]] const Box& bounds() const { return bounds_; }
  /// How many boxes it has.
  [[nodiscard]] std::size_t count() const { return parts_ ? count_ : empty() ? 0 : 1; }
  /// Its boxes, borrowed.
  [[nodiscard]] Ranges ranges() const;

  /// May say no where it does.
  [[nodiscard]] bool surely_covers(const Region& other) const {
    return !parts_ && covers(bounds_, other.bounds_);
  }
  [[nodiscard]] bool overlaps(const Region& other) const {
    return copyplan::overlaps(bounds_, other.bounds_) &&
           ((!parts_ && !other.parts_) || parts_overlap(other));
  }

 private:
  template <class See>
  auto with_parts(See see) const;
  [[nodiscard]] bool parts_overlap(const Region& other) const;

  Box bounds_{0, 0};
  std::shared_ptr<const void> parts_;  // Ranges or boxes, by their beginnings along the first axis.
  std::size_t count_ = 0;
  bool is_line_ = false;
};

}  // namespace copyplan::detail

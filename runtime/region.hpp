#pragma once

#include <memory>
#include <span>
#include <variant>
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
  /// The ranges ascend, and none is empty.
  explicit Region(std::span<const Range> line);

  [[nodiscard]] bool empty() const { return bounds_.empty(); }
  [[nodiscard]] const Box& bounds() const { return bounds_; }
  /// How many boxes it has.
  [[nodiscard]] std::size_t count() const;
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
  using Parts = std::variant<std::vector<Range>, std::vector<Box>>;

  template <class See>
  auto with_parts(See see) const;
  [[nodiscard]] bool parts_overlap(const Region& other) const;

  Box bounds_{0, 0};
  std::shared_ptr<const Parts> parts_;  // By their beginnings along the first axis.
};

}  // namespace copyplan::detail

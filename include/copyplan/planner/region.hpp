#pragma once

#include "copyplan/planner/ranges.hpp"

namespace copyplan {

/// A set of elements in any number of dimensions: disjoint boxes, none empty, in the order of their
/// beginnings along the first axis. It never changes, and its copies share its boxes.
///
/// Whatever takes `Ranges` takes a region as it is, so a list that is used more than once is best
/// made a region first. One box allocates nothing.
class Region {
 public:
  Region() = default;
  explicit Region(const Box& box) : Region(Ranges(box)) {}
  /// The union of a list whose members have one rank. Throws `too_large` if they cross so often
  /// that it has more than `kMaxCells` cells.
  explicit Region(const Ranges& ranges);
  /// The same for a list that must lie inside an array's `Shape::whole()`.
  Region(const Ranges& ranges, const Box& whole);

  [[nodiscard]] bool empty() const { return count_ == 0; }
  /// The number of boxes.
  [[nodiscard]] std::size_t size() const { return count_; }
  [[nodiscard]] Index elements() const;
  /// The box around it, which is empty if the region is.
  [[nodiscard]] const Box& bounds() const { return bounds_; }

  /// Valid as long as this object.
  [[nodiscard]] BoxSpan boxes() const { return {owner_ ? axes_ : &bounds_[0], count_, rank_}; }
  [[nodiscard]] BoxSpan::Iterator begin() const { return boxes().begin(); }
  [[nodiscard]] BoxSpan::Iterator end() const { return boxes().end(); }

 private:
  friend class Ranges;
  friend class Schedule;
  /// The boxes already have the form of a region. Without an owner they are copied.
  Region(BoxSpan boxes, detail::AxesOwner owner);

  Box bounds_{0, 0};
  const Range* axes_ = nullptr;
  std::size_t count_ = 0;
  std::size_t rank_ = 1;
  detail::AxesOwner owner_;  // Null if `bounds_` is the only box.
};

/// The most cells that a region or a directory is cut into, where boxes cut more than one axis.
inline constexpr std::size_t kMaxCells = std::size_t{1} << 24;

// Two regions that are not empty must have the same rank.

bool overlaps(const Region& a, const Region& b);
bool covers(const Region& outer, const Region& inner);
Region intersection(const Region& a, const Region& b);
Region united(const Region& a, const Region& b);
/// The elements of `a` that are not in `b`.
Region difference(const Region& a, const Region& b);
/// Whether they have the same elements, however those are cut into boxes.
bool operator==(const Region& a, const Region& b);

}  // namespace copyplan

#include <ostream>

#include "common/fail.hpp"
#include "copyplan/planner/range_set.hpp"

namespace copyplan {

std::ostream& operator<<(std::ostream& out, Range range) {
  return out << '[' << range.begin << ", " << range.end << ')';
}

std::ostream& operator<<(std::ostream& out, const Box& box) {
  if (box.rank() == 0) return out << "[]";
  for (std::size_t axis = 0; axis < box.rank(); ++axis) out << (axis > 0 ? " x " : "") << box[axis];
  return out;
}

RangeSet range_set(const Ranges& ranges) {
  RangeSet set;
  ranges.for_each([&](const Box& box) {
    if (box.rank() != 1) detail::invalid("a RangeSet has one dimension, and cannot hold ", box);
    if (box[0].end < box[0].begin) detail::invalid("range ", box, " ends before it begins");
    set.add(box[0]);
  });
  return set;
}

bool overlaps(const RangeSet& set, Range range) {
  return !range.empty() && set.find(range) != set.end();
}

bool overlaps(const RangeSet& a, const RangeSet& b) {
  if (a.iterative_size() < b.iterative_size()) return overlaps(b, a);
  return std::ranges::any_of(b, [&](Range range) { return overlaps(a, range); });
}

bool covers(const RangeSet& outer, Range inner) {
  if (inner.empty()) return true;
  const auto found = outer.find(inner);
  return found != outer.end() && covers(*found, inner);
}

bool covers(const RangeSet& outer, const RangeSet& inner) {
  return std::ranges::all_of(inner, [&](Range range) { return covers(outer, range); });
}

RangeSet intersection(const RangeSet& set, Range range) {
  RangeSet common;
  boost::icl::add_intersection(common, set, range);
  return common;
}

RangeSet intersection(const RangeSet& a, const RangeSet& b) {
  if (a.iterative_size() < b.iterative_size()) return intersection(b, a);
  RangeSet common;
  for (const Range range : b) boost::icl::add_intersection(common, a, range);
  return common;
}

}  // namespace copyplan

#pragma once

#include <boost/icl/interval_set.hpp>

#include "copyplan/planner/range.hpp"
#include "copyplan/planner/ranges.hpp"

template <>
struct boost::icl::interval_traits<copyplan::Range> {
  using interval_type = copyplan::Range;
  using domain_type = copyplan::Index;
  using domain_compare = std::less<domain_type>;

  static interval_type construct(domain_type begin, domain_type end) { return {begin, end}; }
  static domain_type lower(const interval_type& range) { return range.begin; }
  static domain_type upper(const interval_type& range) { return range.end; }
};

template <>
struct boost::icl::interval_bound_type<copyplan::Range> {
  using type = interval_bound_type;
  static constexpr bound_type value = interval_bounds::static_right_open;
};

namespace copyplan {

/// A set of elements in one dimension. ICL gives union (`|`), difference (`-`) and much more.
using RangeSet = boost::icl::interval_set<Index, std::less, Range>;

/// The set of the given one-dimensional ranges: `range_set({{0, 10}, {20, 30}})`.
RangeSet range_set(const Ranges& ranges);

bool overlaps(const RangeSet& a, const RangeSet& b);
bool overlaps(const RangeSet& set, Range range);
bool covers(const RangeSet& outer, const RangeSet& inner);
bool covers(const RangeSet& outer, Range inner);

/// The same result as ICL's `&`, without first copying the larger set.
RangeSet intersection(const RangeSet& a, const RangeSet& b);
RangeSet intersection(const RangeSet& set, Range range);

}  // namespace copyplan

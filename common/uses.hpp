#pragma once

// What new work on a replica must follow. Both a directory's tags and the runtime's streams are
// ordered by this.

#include <ranges>
#include <vector>

#include "copyplan/planner/region.hpp"

namespace copyplan::detail {

/// Unfinished work that reads or writes elements of one replica.
template <class Mark>
struct Use {
  Region region;
  bool writes = false;
  Mark mark{};  ///< What later work waits for: a tag, or a point in a stream.
};

/// Those of one replica, oldest first.
template <class Mark>
using Uses = std::vector<Use<Mark>>;

/// Calls `see(use)`, newest first, for each *rival* of work within `bounds`: the writes that reach
/// in there and, if it writes, the reads too. The work must follow those whose regions overlap its
/// own.
template <class Mark, class See>
void for_each_rival(const Uses<Mark>& uses, const Box& bounds, bool writes, See see) {
  const Range along = bounds[0];
  for (const Use<Mark>& use : std::views::reverse(uses)) {
    const Box& other = use.region.bounds();
    const Range first = other[0];
    const bool may_meet =
        (writes | use.writes) & (first.begin < along.end) & (along.begin < first.end);
    if (may_meet && (!bounds.has(1) || overlaps(other, bounds))) see(use);
  }
}

}  // namespace copyplan::detail

#pragma once

#include <vector>

#include "copyplan/planner/region.hpp"

namespace copyplan::detail {

/// Some work reads or writes elements of one replica. `Work` names it.
template <class Work>
struct Use {
  Region region;
  bool writes = false;
  Work work{};
};

/// The unfinished uses of one replica, oldest first: what new work on it must follow. Both a
/// directory's tags and the runtime's streams are ordered by it.
template <class Work>
class Uses {
 public:
  /// Calls `see(use)`, newest first, for each use that work within `bounds` may have to follow: the
  /// writes there and, if it writes, the reads too. Their regions have yet to be compared with its.
  template <class See>
  void for_each_rival(const Box& bounds, bool writes, See see) const {
    for (auto use = list.rbegin(); use != list.rend(); ++use) {
      if ((writes || use->writes) && may_meet(use->region.bounds(), bounds)) see(*use);
    }
  }

  /// Adds a use, which follows its rivals. Whatever would have to follow an older use that it
  /// covers now follows this one, so that older use goes if this one writes, or if both read and
  /// `follows_read(older)`.
  template <class FollowsRead>
  void add(const Region& region, bool writes, const Work& work, FollowsRead follows_read) {
    if (region.size() == 1) {
      std::erase_if(list, [&](const Use<Work>& old) {
        return (writes || (!old.writes && follows_read(old))) &&
               covers(region.bounds(), old.region.bounds());
      });
    }
    list.push_back({region, writes, work});
  }

  std::vector<Use<Work>> list;

 private:
  static bool may_meet(const Box& a, const Box& b) {
    return a[0].begin < b[0].end && b[0].begin < a[0].end && (!a.has(1) || overlaps(a, b));
  }
};

}  // namespace copyplan::detail

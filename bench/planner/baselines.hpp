#pragma once

// What a runtime's author would write on Boost.ICL: one map from ranges to masks of holders, nested
// for boxes. Both take the first holder, and merge copies greedily.

#include <bit>
#include <boost/icl/interval_map.hpp>
#include <vector>

#include "copyplan/planner/range.hpp"

namespace copyplan::bench {

namespace icl = boost::icl;
using Mask = std::uint64_t;
using Interval = icl::right_open_interval<Index>;
template <class Value, template <class> class Combine>
using IclMap = icl::interval_map<Index, Value, icl::partial_absorber, std::less, Combine,
                                 icl::inter_section, Interval>;

class MaskMap {
 public:
  explicit MaskMap(Index size) { write(0, {0, size}); }

  void write(unsigned replica, Range range) { map_.set(entry(replica, range)); }

  void plan(unsigned replica, Range range) {
    copies_.clear();
    for (auto it = map_.lower_bound({range.begin, range.end});
         it != map_.end() && it->first.lower() < range.end; ++it) {
      const Mask holders = it->second;
      if ((holders >> replica & 1) != 0) continue;
      const Range part{std::max(range.begin, it->first.lower()),
                       std::min(range.end, it->first.upper())};
      if (!copies_.empty() && copies_.back().range.end == part.begin &&
          (holders >> copies_.back().source & 1) != 0) {
        copies_.back().range.end = part.end;
      } else {
        copies_.push_back({std::countr_zero(holders), part});
      }
    }
  }

  /// Plans and commits. Returns the elements moved.
  Index read(unsigned replica, Range range) {
    plan(replica, range);
    if (!copies_.empty()) map_.add(entry(replica, range));
    Index moved = 0;
    for (const Copy& copy : copies_) moved += copy.range.size();
    return moved;
  }

 private:
  struct Copy {
    int source;
    Range range;
  };

  static std::pair<Interval, Mask> entry(unsigned replica, Range range) {
    return {{range.begin, range.end}, Mask{1} << replica};
  }

  IclMap<Mask, icl::inplace_bit_add> map_;
  std::vector<Copy> copies_;
};

template <std::size_t Rank>
struct Nested {
  using Map = IclMap<typename Nested<Rank - 1>::Map, icl::inplace_plus>;
};
template <>
struct Nested<1> {
  using Map = IclMap<Mask, icl::inplace_bit_add>;
};

template <std::size_t Rank>
class NestedMaskMap {
 public:
  void write(unsigned replica, const Box& box) {
    map_.subtract(entry(box, ~(Mask{1} << replica)));
    map_.add(entry(box, Mask{1} << replica));
  }

  /// Plans and commits. Returns the number of copies.
  std::size_t read(unsigned replica, const Box& box) {
    copies_.clear();
    Box cell;
    gather<0>(map_, Mask{1} << replica, box, cell);
    map_.add(entry(box, Mask{1} << replica));
    return copies_.size();
  }

 private:
  struct Copy {
    int source;
    Box box;
  };

  template <std::size_t Axis = 0>
  static auto entry(const Box& box, Mask mask) {
    const Interval interval(box[Axis].begin, box[Axis].end);
    if constexpr (Axis + 1 == Rank) {
      return std::pair(interval, mask);
    } else {
      return std::pair(interval, typename Nested<Rank - Axis - 1>::Map(entry<Axis + 1>(box, mask)));
    }
  }

  template <std::size_t Axis>
  void gather(const auto& map, Mask self, const Box& box, Box& cell) {
    const Range range = box[Axis];
    for (auto it = map.lower_bound({range.begin, range.end});
         it != map.end() && it->first.lower() < range.end; ++it) {
      cell[Axis] = {std::max(range.begin, it->first.lower()),
                    std::min(range.end, it->first.upper())};
      if constexpr (Axis + 1 < Rank) {
        gather<Axis + 1>(it->second, self, box, cell);
      } else if ((it->second & self) == 0) {
        add({std::countr_zero(it->second), cell});
      }
    }
  }

  // Merges a copy with any earlier one from its source that it continues along one axis.
  void add(Copy copy) {
    for (std::size_t i = copies_.size(); i-- > 0;) {
      const Copy& earlier = copies_[i];
      if (earlier.source != copy.source) continue;
      std::size_t differences = 0;
      std::size_t along = 0;
      for (std::size_t axis = 0; axis < Rank; ++axis) {
        if (earlier.box[axis] != copy.box[axis]) ++differences, along = axis;
      }
      if (differences != 1 || earlier.box[along].end != copy.box[along].begin) continue;
      copy.box[along].begin = earlier.box[along].begin;
      copies_.erase(copies_.begin() + static_cast<std::ptrdiff_t>(i));
      i = copies_.size();
    }
    copies_.push_back(copy);
  }

  typename Nested<Rank>::Map map_;
  std::vector<Copy> copies_;
};

}  // namespace copyplan::bench

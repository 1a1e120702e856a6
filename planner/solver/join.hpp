#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "copyplan/planner/range.hpp"

namespace copyplan::detail {

/// Joins boxes that share a whole face, in time linear in their number.
class Joiner {
 public:
  /// Offers each item to the earlier one that ends where it begins along `axis`.
  /// `absorb(earlier, item)` says whether to join them, and updates all but the box.
  template <class Item, class Absorb>
  void join(std::vector<Item>& items, std::size_t axis, Absorb absorb) {
    // An open hash table of upper faces. A face that has since moved on simply fails to match.
    faces_.assign(std::bit_ceil(2 * items.size() + 1), kFree);
    const std::size_t mask = faces_.size() - 1;
    std::uint32_t kept = 0;
    for (const Item& item : items) {
      const Range along = item.box[axis];
      const std::uint64_t across = mix(item.box[(axis + 1) % 3], item.box[(axis + 2) % 3]);
      std::uint32_t holder = kFree;
      for (std::size_t i = slot(across, along.begin) & mask; faces_[i] != kFree;
           i = (i + 1) & mask) {
        const Box& earlier = items[faces_[i]].box;
        if (earlier[axis].end == along.begin &&
            earlier[(axis + 1) % 3] == item.box[(axis + 1) % 3] &&
            earlier[(axis + 2) % 3] == item.box[(axis + 2) % 3]) {
          holder = faces_[i];
          break;
        }
      }
      if (holder != kFree && absorb(items[holder], item)) {
        items[holder].box[axis].end = along.end;
      } else {
        items[holder = kept++] = item;
      }
      std::size_t i = slot(across, along.end) & mask;
      while (faces_[i] != kFree) i = (i + 1) & mask;
      faces_[i] = holder;
    }
    items.resize(kept);
  }

 private:
  static constexpr std::uint32_t kFree = ~std::uint32_t{0};
  static constexpr std::uint64_t kScatter = 0x9e3779b97f4a7c15;

  static std::uint64_t stir(std::uint64_t hash, Index value) {
    return std::rotl((hash + value) * kScatter, 32);
  }
  static std::uint64_t mix(Range a, Range b) {
    return stir(stir(stir(stir(0, a.begin), a.end), b.begin), b.end);
  }
  static std::size_t slot(std::uint64_t across, Index at) { return stir(stir(across, at), 0); }

  std::vector<std::uint32_t> faces_;
};

}  // namespace copyplan::detail

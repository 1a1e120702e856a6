#pragma once

#include <bit>
#include <cstdint>
#include <memory_resource>
#include <vector>

#include "copyplan/planner/range.hpp"

namespace copyplan::detail {

/// Joins boxes that share a whole face, in time linear in their number.
class Joiner {
 public:
  explicit Joiner(std::pmr::memory_resource* memory = std::pmr::new_delete_resource())
      : faces_(memory) {}

  /// Offers each item to the earlier one that ends where it begins along `axis`.
  /// `absorb(earlier, item)` says whether to join them, and updates all but the box.
  template <class Item, class Absorb>
  void join(std::vector<Item>& items, std::size_t axis, Absorb absorb) {
    // An open hash table of upper faces. A face that has since moved on simply fails to match.
    faces_.assign(std::bit_ceil(2 * items.size() + 1), kFree);
    const std::size_t mask = faces_.size() - 1;
    std::uint32_t kept = 0;
    for (const Item& item : items) {
      const Range along = box_of(item)[axis];
      const std::uint64_t across = mix(box_of(item)[(axis + 1) % 3], box_of(item)[(axis + 2) % 3]);
      std::uint32_t holder = kFree;
      for (std::size_t i = slot(across, along.begin) & mask; faces_[i] != kFree;
           i = (i + 1) & mask) {
        const Box& earlier = box_of(items[faces_[i]]);
        if (earlier[axis].end == along.begin &&
            earlier[(axis + 1) % 3] == box_of(item)[(axis + 1) % 3] &&
            earlier[(axis + 2) % 3] == box_of(item)[(axis + 2) % 3]) {
          holder = faces_[i];
          break;
        }
      }
      if (holder != kFree && absorb(items[holder], item)) {
        box_of(items[holder])[axis].end = along.end;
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
  static auto& box_of(auto& item) {
    if constexpr (requires { item.box; }) {
      return item.box;
    } else {
      return item;
    }
  }

  static constexpr std::uint32_t kFree = ~std::uint32_t{0};
  static constexpr std::uint64_t kScatter = 0x9e3779b97f4a7c15;

  static std::uint64_t stir(std::uint64_t hash, Index value) {
    return std::rotl((hash + value) * kScatter, 32);
  }
  static std::uint64_t mix(Range a, Range b) {
    return stir(stir(stir(stir(0, a.begin), a.end), b.begin), b.end);
  }
  static std::size_t slot(std::uint64_t across, Index at) { return stir(stir(across, at), 0); }

  std::pmr::vector<std::uint32_t> faces_;
};

}  // namespace copyplan::detail

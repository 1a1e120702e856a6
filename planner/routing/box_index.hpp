#pragma once

#include "copyplan/planner/range.hpp"
#include "routing/buckets.hpp"

namespace copyplan::detail {

/// Finds, among the boxes that have one key, those that overlap a given box.
class BoxIndex {
 public:
  /// Takes the items from 0 up to `count`. Their boxes are borrowed, and may shrink afterwards.
  template <class KeyOf, class BoxOf>
  void fill(std::size_t keys, std::size_t count, KeyOf key_of, BoxOf box_of) {
    items_.fill(keys, count, key_of);
    boxes_.resize(count);
    for (std::uint32_t item = 0; item < count; ++item) boxes_[item] = box_of(item);
    roots_.assign(keys, kNone);
    nodes_.clear();
  }

  /// Calls `see(item)` in no set order. It must not use this index.
  template <class See>
  void for_each_overlapping(std::uint32_t key, const Box& box, See see) {
    const std::span<std::uint32_t> items = items_[key];
    if (roots_[key] == kNone && items.size() > kLeafSize) roots_[key] = build(items);
    search(roots_[key], items, box, see);
  }

 private:
  static constexpr std::size_t kLeafSize = 8;

  // The items under a node are halved between its children, down to lists of `kLeafSize`.
  struct Node {
    Box bounds;
    std::uint32_t lower = kNone;
    std::uint32_t upper = kNone;
  };

  std::uint32_t build(std::span<std::uint32_t> items);

  template <class See>
  void search(std::uint32_t node, std::span<const std::uint32_t> items, const Box& box,
              See& see) const {
    if (node == kNone) {
      for (const std::uint32_t item : items) {
        if (overlaps(*boxes_[item], box)) see(item);
      }
    } else if (overlaps(nodes_[node].bounds, box)) {
      search(nodes_[node].lower, items.first(items.size() / 2), box, see);
      search(nodes_[node].upper, items.subspan(items.size() / 2), box, see);
    }
  }

  Buckets items_;
  std::vector<const Box*> boxes_;
  std::vector<std::uint32_t> roots_;  // A key's tree is built when it is first searched.
  std::vector<Node> nodes_;
};

}  // namespace copyplan::detail

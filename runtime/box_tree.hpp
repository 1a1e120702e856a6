#pragma once

#include <cstdint>
#include <utility>

#include "copyplan/planner/range.hpp"

namespace copyplan::detail::inline runtime {

/// What an item needs to be listed in one `BoxTree`.
class BoxHook {
 public:
  BoxHook() = default;
  BoxHook(const BoxHook&) = delete;
  BoxHook& operator=(const BoxHook&) = delete;

  [[nodiscard]] bool is_listed() const { return serial_ != 0; }

 private:
  template <class Item>
  friend class BoxTree;

  Box box_;
  Box hull_;                  // Around all the boxes of the subtree.
  std::uint64_t serial_ = 0;  // Orders items whose boxes begin alike.
  BoxHook* left_ = nullptr;
  BoxHook* right_ = nullptr;
};

/// Finds the items whose boxes overlap a box. It owns nothing, and listing an item cannot fail.
///
/// It is a treap in the Z-order of the boxes' first corners. That keeps neighbours together in any
/// rank, so the hulls of its subtrees are tight and a search among tiles takes logarithmic time.
template <class Item>
class BoxTree {
 public:
  [[nodiscard]] bool empty() const { return root_ == nullptr; }

  /// The box is not empty.
  void insert(Item& item, const Box& box) noexcept {
    BoxHook& hook = item;
    hook.box_ = box;
    hook.hull_ = box;
    hook.serial_ = ++serials_;
    hook.left_ = nullptr;
    hook.right_ = nullptr;
    const auto [before, after] = split(root_, hook);
    root_ = join(join(before, &hook), after);
  }
  /// Does nothing to an item that is not listed.
  void erase(Item& item) noexcept {
    BoxHook& hook = item;
    if (!hook.is_listed()) return;
    root_ = without(root_, hook);
    hook.serial_ = 0;
  }

  /// An item that overlaps the box and passes the test, or null. The test must not change the tree.
  template <class Test>
  Item* find(const Box& box, Test test) const {
    return find_below(root_, box, test);
  }
  template <class See>
  void for_each(const Box& box, See see) const {
    find(box, [&](Item& item) {
      see(item);
      return false;
    });
  }

 private:
  static std::uint64_t priority(const BoxHook& hook) {
    const std::uint64_t spread = hook.serial_ * 0x9e3779b97f4a7c15;
    return (spread ^ (spread >> 32)) * 0xd6e8feb86659fd93;
  }

  // In Z-order, the axis that differs in the highest bit decides.
  static bool precedes(const BoxHook& a, const BoxHook& b) {
    std::size_t deciding = 0;
    Index highest = 0;
    for (std::size_t axis = 0; axis < a.box_.rank(); ++axis) {
      const Index differing = a.box_[axis].begin ^ b.box_[axis].begin;
      if (highest < differing && highest < (highest ^ differing)) {
        deciding = axis;
        highest = differing;
      }
    }
    if (highest == 0) return a.serial_ < b.serial_;
    return a.box_[deciding].begin < b.box_[deciding].begin;
  }

  static BoxHook* refresh(BoxHook* node) {
    node->hull_ = node->box_;
    if (node->left_ != nullptr) node->hull_ = hull(node->hull_, node->left_->hull_);
    if (node->right_ != nullptr) node->hull_ = hull(node->hull_, node->right_->hull_);
    return node;
  }

  // Into what precedes the pivot, and the rest.
  static std::pair<BoxHook*, BoxHook*> split(BoxHook* node, const BoxHook& pivot) {
    if (node == nullptr) return {};
    if (precedes(*node, pivot)) {
      const auto [before, after] = split(node->right_, pivot);
      node->right_ = before;
      return {refresh(node), after};
    }
    const auto [before, after] = split(node->left_, pivot);
    node->left_ = after;
    return {before, refresh(node)};
  }

  static BoxHook* join(BoxHook* before, BoxHook* after) {
    if (before == nullptr) return after;
    if (after == nullptr) return before;
    if (priority(*before) > priority(*after)) {
      before->right_ = join(before->right_, after);
      return refresh(before);
    }
    after->left_ = join(before, after->left_);
    return refresh(after);
  }

  static BoxHook* without(BoxHook* node, const BoxHook& hook) {
    if (node == &hook) return join(node->left_, node->right_);
    BoxHook*& side = precedes(hook, *node) ? node->left_ : node->right_;
    side = without(side, hook);
    return refresh(node);
  }

  template <class Test>
  static Item* find_below(BoxHook* node, const Box& box, Test& test) {
    for (; node != nullptr && overlaps(node->hull_, box); node = node->right_) {
      if (Item* const found = find_below(node->left_, box, test)) return found;
      Item* const item = static_cast<Item*>(node);
      if (overlaps(node->box_, box) && test(*item)) return item;
    }
    return nullptr;
  }

  BoxHook* root_ = nullptr;
  std::uint64_t serials_ = 0;
};

}  // namespace copyplan::detail::inline runtime

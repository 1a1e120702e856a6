#pragma once

#include <functional>
#include <utility>

#include "cells/partition.hpp"
#include "cells/run_map.hpp"

namespace copyplan::detail {

/// Maps every element of a box to a 64-bit value: a k-d tree, whose nodes each cut their cell with
/// one plane along any axis. A box is cut out of the leaves that it meets and of no others, so the
/// tree's size follows the boxes, not the product of their edges.
///
/// Two leaves of one cut merge when they become equal, and a part of the tree that has grown too
/// tall or too ragged is built anew. Boxes given to it are not empty, and lie in its whole.
class CutTree {
 public:
  using Value = std::uint64_t;

  /// It has no cells until `assign`.
  CutTree(const Box& whole, std::pmr::memory_resource* memory);

  /// Makes it the slabs that runs along one axis stand for.
  void assign(std::size_t axis, std::span<const Run<Value>> runs);
  /// Makes it the cells that `list(see)` shows, which fill the whole.
  using SeeCell = std::function<void(const Box&, Value)>;
  using ListCells = std::function<void(const SeeCell&)>;
  void assign(const ListCells& list);
  /// Makes it a copy of another, with each value translated.
  template <class Translate>
  void assign(const CutTree& other, Translate translate);
  void clear() noexcept;

  [[nodiscard]] const Box& whole() const { return whole_; }
  /// During a draft, this counts the cells that it has replaced too.
  [[nodiscard]] std::size_t cells() const { return cuts_ + 1; }
  [[nodiscard]] bool cuts_only(std::size_t axis) const { return cuts_only(kRoot, axis); }

  /// Edits boxes, as a draft. Any number of drafts end in `commit` or, which is all that may follow
  /// a failure, in `roll_back`. Throws `too_large` past `kMaxCells`.
  void draft(BoxSpan boxes, Edit edit);
  void commit() noexcept;
  void roll_back() noexcept;

  /// Calls `see(cell, value)` for each cell of a box.
  template <class See>
  void visit(Box box, See see) const {
    walk(nodes_[kRoot], box, see);
  }

  /// Whether every value in a box passes the test. It stops at the first that fails.
  template <class Test>
  [[nodiscard]] bool all_of(const Box& box, Test test) const {
    return all_under(nodes_[kRoot], box, test);
  }

 private:
  using NodeIndex = std::uint32_t;
  static constexpr NodeIndex kRoot = 0;  // No child has this index, so it also ends the free list.

  struct Node {
    static Node leaf(Value value) { return {value, 0, 0, 0}; }
    [[nodiscard]] bool is_leaf() const { return height == 0; }

    std::uint64_t word;  // A leaf's value, or where the plane lies.
    NodeIndex below;     // The child below the plane. The one above it is the next node.
    std::uint16_t axis;
    std::uint16_t height;
  };
  struct Replaced {
    NodeIndex index;
    Node old;
  };
  class Editor;
  struct Painting;

  template <class See>
  [[gnu::always_inline]] void walk(const Node& node, Box& cell, See& see) const {
    if (node.is_leaf()) {
      see(std::as_const(cell), node.word);
    } else {
      walk_children(&node, cell, see);
    }
  }
  template <class See>
  void walk_children(const Node* node, Box& cell, See& see) const;
  template <class Test>
  bool all_under(const Node& node, const Box& box, Test& test) const {
    if (node.is_leaf()) return test(node.word);
    const Range range = box[node.axis];
    return (range.begin >= node.word || all_under(nodes_[node.below], box, test)) &&
           (range.end <= node.word || all_under(nodes_[node.below + 1], box, test));
  }
  [[nodiscard]] bool cuts_only(NodeIndex index, std::size_t axis) const;

  NodeIndex new_children(Value value);
  void add_free_nodes();
  void free_children(const Node& node) noexcept;
  void replace(NodeIndex index, Node node, bool is_new);
  void split(NodeIndex index, Plane plane, bool is_new);
  bool refresh(NodeIndex index, bool is_new);
  void refresh_all(NodeIndex index) noexcept;
  void lay_out(NodeIndex index, std::size_t axis, std::span<const Run<Value>> runs);
  void copy_below(const CutTree& other, NodeIndex from, NodeIndex to);

  void paint(NodeIndex index, Painting& painting, Partition::Part part, bool is_new);

  [[nodiscard]] std::size_t count_cells(NodeIndex index) const;
  [[nodiscard]] bool is_too_tall(const Node& node, std::size_t cell_count) const;
  void keep_in_shape();
  std::size_t shorten(NodeIndex index, const Box& cell);
  void rebuild(NodeIndex index, const Box& cell);
  void build(NodeIndex index, const Box& cell, const ListCells& list, bool is_new);

  Box whole_;
  std::size_t rank_;
  std::pmr::vector<Node> nodes_;
  NodeIndex free_ = kRoot;          // Pairs of nodes, linked through the first one's `below`.
  std::size_t cuts_ = 0;            // Pairs of nodes in use.
  std::pmr::vector<Replaced> log_;  // What the draft has replaced. All below it is kept.
  std::size_t tidy_cells_ = 1;      // The cells that it had when it was last known to be tidy.
  std::int64_t credit_ = 0;         // Cells that may be rebuilt, as earned by the edits so far.
};

template <class See>
void CutTree::walk_children(const Node* node, Box& cell, See& see) const {
  do {
    Range& range = cell[node->axis];
    const Index at = node->word;
    const Node* const below = &nodes_[node->below];
    if (range.begin < at && at < range.end) {
      const Index end = std::exchange(range.end, at);
      walk(below[0], cell, see);
      range.end = end;
      const Index begin = std::exchange(range.begin, at);
      walk(below[1], cell, see);
      range.begin = begin;
      return;
    }
    node = below + (range.begin >= at);
  } while (!node->is_leaf());
  see(std::as_const(cell), node->word);
}

template <class Translate>
void CutTree::assign(const CutTree& other, Translate translate) {
  nodes_.reserve(2 * other.cells());
  nodes_.assign(2, other.nodes_[kRoot]);
  free_ = kRoot;
  cuts_ = 0;
  copy_below(other, kRoot, kRoot);
  for (Node& node : nodes_) {
    if (node.is_leaf()) node.word = translate(node.word);
  }
  tidy_cells_ = other.tidy_cells_;
  credit_ = other.credit_;
}

}  // namespace copyplan::detail

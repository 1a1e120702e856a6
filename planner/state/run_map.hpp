#pragma once

#include <algorithm>
#include <cstdint>
#include <memory_resource>

#include "copyplan/planner/range.hpp"

namespace copyplan::detail {

/// A stretch of one axis. It begins where the run before it ends.
template <class Value>
struct Run {
  Index end;
  Value value;
};

/// A node of the B-tree over one axis. It is trivially copyable, so that runs move by `memmove`;
/// the `RunMap` owns what it points to.
struct Node {
  void* data;
  std::uint16_t size;
  std::uint16_t capacity;
  std::uint8_t axes_below;  // How many faster axes are nested in this one.
  bool is_branch;           // Its runs hold parts of this axis; a leaf's hold the next axis.

  /// Whether its runs hold values. All other runs hold nodes.
  [[nodiscard]] bool is_flat() const { return axes_below == 0 && !is_branch; }

  template <class Value>
  [[nodiscard]] Run<Value>* runs() const {
    return static_cast<Run<Value>*>(data);
  }

  /// The run that holds `at`. Searches without branching on the data, which no CPU could predict.
  template <class Value>
  [[nodiscard]] Run<Value>* find(Index at) const {
    Run<Value>* first = runs<Value>();
    std::size_t count = size;
    for (; count > 1; count -= count / 2) {
      first = first[count / 2 - 1].end <= at ? first + count / 2 : first;
    }
    return first;
  }
};

/// Maps every element of a space of one to three dimensions to a 64-bit value, at first zero.
///
/// An axis is sorted runs in contiguous leaves. Along the fastest axis a run holds a value; along
/// a slower one it holds the map of the next axis. Equal neighbours merge, except across leaves.
/// Boxes given to it are not empty, and have its rank.
class RunMap {
 public:
  using Value = std::uint64_t;

  explicit RunMap(std::size_t rank, std::pmr::memory_resource* memory);
  RunMap(RunMap&& other) noexcept;
  RunMap& operator=(RunMap&& other) noexcept;
  ~RunMap();

  /// Sets every value to zero.
  void reset(std::size_t rank) { *this = RunMap(rank, memory_); }

  /// Replaces each value in the box with `(value & keep) | add`; all of them or, on failure, none.
  void update(const Box& box, Value keep, Value add);
  void assign(const Box& box, Value value) { update(box, 0, value); }

  // Any other change takes three steps: `cut` its boxes, which may throw but changes no value;
  // change values through `edit`; and `tidy` the boxes, which merges runs again.
  void cut(const Box& box) { cut_axes(box, root_.axes_below + 1U); }
  void tidy(const Box& box) noexcept;
  template <class Change>
  void edit(const Box& box, Change change) {
    walk(box, [&](const Box& /*cell*/, Value& value) { change(value); });
  }

  /// Calls `see(cell, value)` for each cell of the box, ordered by their first corners.
  template <class See>
  void visit(const Box& box, See see) const {
    walk(box, [&](const Box& cell, Value value) { see(cell, value); });
  }

  /// Calls `see(run, part)` for each leaf under a range of a one-dimensional map: `part` is the
  /// leaf's share of the range, and `run` the first of the runs that cover it.
  template <class See>
  void visit_leaves(Range range, See see) const {
    leaves<Value>(root_, range, see);
  }

  template <class Value, class See>
  static void leaves(const Node& node, Range range, See& see) {
    if (node.is_branch) {
      branches<Value>(node, range, see);
    } else {
      see(node.find<Value>(range.begin), range);
    }
  }

 private:
  template <class Value, class See>
  static void branches(const Node& node, Range range, See& see) {
    for (const Run<Node>* part = node.find<Node>(range.begin);; range.begin = part++->end) {
      leaves<Value>(part->value, {range.begin, std::min(range.end, part->end)}, see);
      if (part->end >= range.end) return;
    }
  }

  template <std::size_t Axis, std::size_t Rank, class See>
  static void walk_axis(const Node& node, const Box& box, Box& cell, See& see) {
    constexpr bool kFastest = Axis + 1 == Rank;
    using Held = std::conditional_t<kFastest, Value, Node>;
    auto each_run = [&](Run<Held>* run, Range part) {
      for (;; part.begin = run++->end) {
        cell[Axis] = {part.begin, std::min(part.end, run->end)};
        if constexpr (kFastest) {
          see(cell, run->value);
        } else {
          walk_axis<Axis + 1, Rank>(run->value, box, cell, see);
        }
        if (run->end >= part.end) return;
      }
    };
    leaves<Held>(node, box[Axis], each_run);
  }

  template <class See>
  void walk(const Box& box, See see) const {
    Box cell;
    switch (root_.axes_below) {
      case 0: return walk_axis<0, 1>(root_, box, cell, see);
      case 1: return walk_axis<0, 2>(root_, box, cell, see);
      default: return walk_axis<0, 3>(root_, box, cell, see);
    }
  }

  void cut_axes(const Box& box, std::size_t axes);
  void repair();

  Node root_;
  std::pmr::memory_resource* memory_;
  bool needs_repair_ = false;  // Memory ran out while nodes were being resized.
};

}  // namespace copyplan::detail

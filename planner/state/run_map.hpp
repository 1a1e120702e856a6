#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <memory_resource>
#include <span>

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
  static constexpr std::size_t kMaxSize = 48;

  void* data;
  std::uint16_t size;
  std::uint16_t capacity;
  std::uint8_t axes_below;  // How many faster axes are nested in this one.
  bool is_branch;           // Its runs hold parts of this axis; a leaf's hold the next axis.
  mutable std::uint8_t differing_part;  // Of a branch: where it last differed from another node.

  /// Whether its runs hold values. All other runs hold nodes.
  [[nodiscard]] bool is_flat() const { return axes_below == 0 && !is_branch; }

  template <class Value>
  [[nodiscard]] Run<Value>* runs() const {
    return static_cast<Run<Value>*>(data);
  }

  /// Starts the cache misses of a node's runs.
  [[gnu::always_inline]] void prefetch(std::size_t bytes) const {
#pragma GCC unroll 16
    for (std::size_t at = 0; at < bytes; at += 64)
      __builtin_prefetch(static_cast<char*>(data) + at);
  }

  /// The run that holds `at`. A long node is searched in two rounds of independent loads, which
  /// also overlaps its cache misses, and with no branch that a CPU could not predict.
  template <class Value>
  [[nodiscard, gnu::always_inline]] Run<Value>* find(Index at) const {
    constexpr std::size_t kGroup = 8;
    Run<Value>* first = runs<Value>();
    const std::size_t count = size;
    if (count <= kGroup) {
      while (first->end <= at && first + 1 != runs<Value>() + count) ++first;
      return first;
    }
    std::size_t groups = 0;
#pragma GCC unroll 8
    for (std::size_t end = kGroup; end < kMaxSize; end += kGroup) {
      groups += first[std::min(end, count) - 1].end <= at;
    }
    first += std::min(groups * kGroup, count - kGroup);
    std::size_t before = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i + 1 < kGroup; ++i) before += first[i].end <= at;
    return first + before;
  }

  /// The first part of a branch that a range meets. Its misses and those of the next part, where
  /// the range may go on, are started together.
  [[nodiscard, gnu::always_inline]] Run<Node>* enter(Range range) const {
    Run<Node>* const part = find<Node>(range.begin);
    part->value.prefetch(640);
    part[part->end < range.end].value.prefetch(384);
    return part;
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

  /// The same for many ascending, disjoint ranges of a map of one dimension, by building it anew.
  /// After very many, its nodes lie side by side in an arena, which is several times faster to
  /// make, read and free than a node at a time from a heap in use. The next change moves them out
  /// again.
  void rebuild(std::span<const Range> ranges, Value keep, Value add);
  /// Whether that is faster than changing so many ranges one by one.
  [[nodiscard]] bool prefers_rebuilding(std::size_t ranges) const;

  /// The same for a function of the values, which must not throw.
  void transform(const Box& box, const std::function<Value(Value)>& change);

  // Several changes that must all be made, or none, take three steps: `cut` its boxes, which may
  // throw but changes no value; change values through `edit`; and `tidy` the boxes, which merges
  // runs again.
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

  /// Whether every value in the box passes the test. It stops at the first that fails.
  template <class Test>
  [[nodiscard]] bool all_of(const Box& box, Test test) const {
    return all_under(root_, box, 0, box[0], test);
  }

  /// Calls `see(run, part)` for each leaf under a range of a one-dimensional map: `part` is the
  /// leaf's share of the range, and `run` the first of the runs that cover it.
  template <class See>
  void visit_leaves(Range range, See see) const {
    leaves<Value>(root_, range, see);
  }

  template <class Value, class See>
  [[gnu::always_inline]] static void leaves(const Node& node, Range range, See& see) {
    if (node.is_branch) {
      branches<Value>(node, range, see);
    } else {
      see(node.find<Value>(range.begin), range);
    }
  }

 private:
  template <class Value, class See>
  [[gnu::noinline]] static void branches(const Node& node, Range range, See& see) {
    for (const Run<Node>* part = node.enter(range);; range.begin = part++->end) {
      leaves<Value>(part->value, {range.begin, std::min(range.end, part->end)}, see);
      if (part->end >= range.end) return;
    }
  }

  // `range` is the node's share of the box's `axis`.
  template <class Test>
  static bool all_under(const Node& node, const Box& box, std::size_t axis, Range range,
                        Test& test) {
    if (node.is_flat()) {
      const Run<Value>* run = node.find<Value>(range.begin);
      while (run->end < range.end && test(run->value)) ++run;
      return test(run->value);
    }
    for (const Run<Node>* run = node.find<Node>(range.begin);; range.begin = run++->end) {
      const Range share{range.begin, std::min(range.end, run->end)};
      const bool passes = node.is_branch
                              ? all_under(run->value, box, axis, share, test)
                              : all_under(run->value, box, axis + 1, box[axis + 1], test);
      if (!passes || run->end >= range.end) return passes;
    }
  }

  // `outer` has the cell's range along each slower axis.
  template <std::size_t Rank, class See, class... Outer>
  static void walk_axis(const Node& node, const Box& box, See& see, Outer... outer) {
    constexpr bool kFastest = sizeof...(outer) + 1 == Rank;
    using Held = std::conditional_t<kFastest, Value, Node>;
    auto each_run = [&](Run<Held>* run, Range part) {
      for (;; part.begin = run++->end) {
        const Range own{part.begin, std::min(part.end, run->end)};
        if constexpr (kFastest) {
          see(Box(outer..., own), run->value);
        } else {
          walk_axis<Rank>(run->value, box, see, outer..., own);
        }
        if (run->end >= part.end) return;
      }
    };
    leaves<Held>(node, box[sizeof...(outer)], each_run);
  }

  template <class See>
  void walk(const Box& box, See see) const {
    switch (root_.axes_below) {
      case 0: return walk_axis<1>(root_, box, see);
      case 1: return walk_axis<2>(root_, box, see);
      default: return walk_axis<3>(root_, box, see);
    }
  }

  using Arena = std::pmr::monotonic_buffer_resource;
  struct DeleteArena {
    void operator()(Arena* arena) const {
      std::pmr::polymorphic_allocator<>(arena->upstream_resource()).delete_object(arena);
    }
  };

  void leave_arena() {
    if (arena_) rebuild({}, 0, 0);
  }
  void cut_axes(const Box& box, std::size_t axes);
  void prepare(const Box& box);
  void repair();

  Node root_;
  std::pmr::memory_resource* memory_;
  std::unique_ptr<Arena, DeleteArena> arena_;  // Has all of the nodes, which then never change.
  bool needs_repair_ = false;                  // Memory ran out while nodes were being resized.
};

}  // namespace copyplan::detail

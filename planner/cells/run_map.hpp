#pragma once

#include <vector>

#include "cells/holders.hpp"
#include "cells/run_nodes.hpp"

namespace copyplan::detail {

/// Maps every index of one axis to a 64-bit value: a B-tree whose leaves are sorted runs. Equal
/// neighbours merge, except across leaves. Ranges given to it are not empty, and lie on the axis.
class RunMap {
 public:
  using Value = std::uint64_t;

  /// An axis of so many indices, which all have one value.
  RunMap(Index length, Value value, std::pmr::memory_resource* memory);
  /// An axis with these runs.
  RunMap(std::span<const Run<Value>> runs, std::pmr::memory_resource* memory);
  RunMap(RunMap&& other) noexcept;
  RunMap& operator=(RunMap&& other) noexcept;
  ~RunMap();

  [[nodiscard]] bool is_one_leaf() const { return !root_.is_branch; }
  [[nodiscard]] bool is_uniform() const { return is_one_leaf() && root_.size == 1; }

  /// Edits a range in place: all of it or, on failure, none. There must be no draft.
  void update(Range range, const Edit& edit) {
    if (edit.wide == nullptr) [[likely]] {
      return update_bits(range, edit.keep, edit.add);
    }
    update_sets(range, edit);
  }

  /// Edits ascending, disjoint ranges that lie `stride` apart, as a draft: the nodes that they
  /// touch are written anew, and the old ones are kept. Any number of drafts end in `commit` or,
  /// which is all that may follow a failure, in `roll_back`.
  void draft(const Range* ranges, std::size_t count, std::size_t stride, Edit edit);
  void commit() noexcept;
  void roll_back() noexcept;

  /// Calls `see(run, part)` for each leaf under a range, in order: `part` is the leaf's share of
  /// the range, and `run` the first of the runs that cover it.
  template <class See>
  void visit_leaves(Range range, See see) const {
    leaves(root_, range, see);
  }

  /// Calls `see(part, value)` for each run's share of a range, in order.
  template <class See>
  void visit(Range range, See see) const {
    visit_leaves(range, [&](const Run<Value>* run, Range part) {
      for (Index at = part.begin; at < part.end; ++run) {
        see(Range{at, std::min(run->end, part.end)}, run->value);
        at = run->end;
      }
    });
  }

  /// Whether every value in a range passes the test. It stops at the first that fails.
  template <class Test>
  [[nodiscard]] bool all_of(Range range, Test test) const {
    return all_under(root_, range, test);
  }

 private:
  class Drafter;

  template <class Test>
  static bool all_under(const Node& node, Range range, Test& test) {
    if (!node.is_branch) {
      const Run<Value>* run = node.find<Value>(range.begin);
      while (run->end < range.end && test(run->value)) ++run;
      return test(run->value);
    }
    for (const Run<Node>* child = node.find<Node>(range.begin);; ++child) {
      if (!all_under(child->value, {range.begin, std::min(range.end, child->end)}, test))
        return false;
      if (child->end >= range.end) return true;
      range.begin = child->end;
    }
  }

  template <class See>
  [[gnu::always_inline]] static void leaves(const Node& node, Range range, See& see) {
    if (node.is_branch) {
      branches(node, range, see);
    } else {
      see(node.find<Value>(range.begin), range);
    }
  }

  template <class See>
  [[gnu::noinline]] static void branches(const Node& node, Range range, See& see) {
    for (const Run<Node>* child = node.enter(range);; ++child) {
      leaves(child->value, {range.begin, std::min(range.end, child->end)}, see);
      if (child->end >= range.end) return;
      range.begin = child->end;
    }
  }

  void update_bits(Range range, Value keep, Value add);
  void update_sets(Range range, const Edit& edit);
  void repair();

  std::pmr::memory_resource* memory_;
  Node root_{};
  Node committed_root_{};            // While there is a draft.
  std::pmr::vector<Node> outdated_;  // The committed nodes that the draft has replaced.
  bool needs_repair_ = false;        // Memory ran out while nodes were being settled.
};

}  // namespace copyplan::detail

// Changes one range of a run map in place.

#include "cells/run_map.hpp"

#include <cstring>
#include <new>
#include <utility>

namespace copyplan::detail {
namespace {

using Value = RunMap::Value;

// Cuts, edits and merges the runs of a leaf in one sweep, with no branch on their values. The leaf
// begins at `start`.
[[gnu::always_inline]] inline void splice(Node& leaf, Index start, Range part, auto edit) noexcept {
  Run<Value>* const runs = leaf.runs<Value>();
  Run<Value>* const stop = runs + leaf.size;
  Run<Value>* const first = leaf.find<Value>(part.begin);

  // The sweep reads one run ahead, because it may write one place ahead.
  Run<Value> run = *first;
  const bool is_leftmost = first == runs;
  const bool has_head = (is_leftmost ? start : first[-1].end) < part.begin;
  Value edited = edit(run.value);
  Value previous = has_head ? run.value : is_leftmost ? ~edited : first[-1].value;
  *first = {part.begin, run.value};
  Run<Value>* out = first + has_head;
  Run<Value>* rest = first + 1;
  while (run.end < part.end) {
    const Run<Value> next = *rest++;
    out -= edited == previous;
    *out++ = {run.end, edited};
    previous = edited;
    run = next;
    edited = edit(run.value);
  }

  // The last run's edited part and its tail are placed once the rest has moved out of the way.
  const bool has_tail = run.end > part.end && run.value != edited;
  out -= edited == previous;
  const bool joins_next = !has_tail && rest != stop && rest->value == edited;
  Run<Value>* const moved = out + 1 + has_tail - joins_next;
  if (moved != rest) {
    std::memmove(moved, rest, static_cast<std::size_t>(stop - rest) * sizeof(*rest));
  }
  if (!joins_next) {
    out[has_tail] = run;
    *out = {has_tail ? part.end : run.end, edited};
  }
  leaf.size = static_cast<std::uint16_t>((moved - runs) + (stop - rest));
}

// One walk over a range, which edits leaves on the way down and settles nodes on the way back.
template <class Function>
class Pass {
 public:
  Pass(std::pmr::memory_resource* memory, Function edit, bool& needs_repair)
      : nodes_(memory), edit_(edit), needs_repair_(needs_repair) {}

  void run(Node& root, Range range) noexcept {
    enter(root, 0, range);
    if (!RunNodes::is_settled(root, root.is_branch ? 2 : 1)) [[unlikely]] {
      try_to([&] { nodes_.settle_root(root); });
    }
  }

 private:
  [[gnu::always_inline]] void enter(Node& node, Index start, Range range) {
    if (node.is_branch) {
      descend(node, start, range);
    } else {
      splice(node, start, range, edit_);
    }
  }

  void descend(Node& branch, Index start, Range range) {
    Run<Node>* const children = branch.runs<Node>();
    Run<Node>* const first = branch.enter(range);
    if (first != children) start = first[-1].end;
    Run<Node>* last = first;
    bool all_settled = true;
    for (;; ++last) {
      enter(last->value, start, {range.begin, std::min(range.end, last->end)});
      all_settled &= RunNodes::is_settled(last->value, RunNodes::kMinRuns);
      if (last->end >= range.end) break;
      start = last->end;
      range.begin = start;
    }
    if (!all_settled) [[unlikely]] {
      try_to([&] {
        nodes_.settle_children(branch, static_cast<std::size_t>(first - children),
                               static_cast<std::size_t>(last - children));
      });
    }
  }

  // The change itself is already made, so a lack of memory must wait for the next one.
  template <class Settle>
  [[gnu::noinline]] void try_to(Settle settle) noexcept {
    try {
      settle();
    } catch (const std::bad_alloc&) {
      needs_repair_ = true;
    }
  }

  RunNodes nodes_;
  Function edit_;
  bool& needs_repair_;
};

}  // namespace

RunMap::RunMap(Index length, Value value, std::pmr::memory_resource* memory)
    : memory_(memory), root_(RunNodes(memory).allocate(false, 1)), outdated_(memory) {
  *root_.runs<Value>() = {length, value};
  root_.size = 1;
}

RunMap::RunMap(RunMap&& other) noexcept
    : memory_(other.memory_),
      root_(std::exchange(other.root_, {})),
      outdated_(other.memory_),
      needs_repair_(other.needs_repair_) {}

// Both use one memory, and neither has a draft.
RunMap& RunMap::operator=(RunMap&& other) noexcept {
  std::swap(root_, other.root_);
  std::swap(needs_repair_, other.needs_repair_);
  return *this;
}

RunMap::~RunMap() {
  roll_back();
  if (root_.data != nullptr) RunNodes(memory_).destroy(root_);
}

void RunMap::repair() {
  RunNodes(memory_).settle_all(root_);
  needs_repair_ = false;
}

void RunMap::update_bits(Range range, Value keep, Value add) {
  if (needs_repair_) repair();
  const auto bitwise = [keep, add](Value old) { return (old & keep) | add; };
  Pass(memory_, bitwise, needs_repair_).run(root_, range);
}

void RunMap::update_sets(Range range, const Edit& edit) {
  if (needs_repair_) repair();
  // Only storing a new set can fail, so a trial stores them all first.
  visit(range, [&](Range /*part*/, Value old) { edit(old); });
  Pass(memory_, edit, needs_repair_).run(root_, range);
}

}  // namespace copyplan::detail

#include "state/run_map.hpp"

#include <cstring>
#include <new>
#include <utility>

#include "state/run_nodes.hpp"

namespace copyplan::detail {
namespace {

using Value = RunMap::Value;

// One walk over a box that changes leaves on the way down and settles nodes on the way back.
class Pass {
 public:
  Pass(std::pmr::memory_resource* memory, const Box& box, bool& needs_repair)
      : nodes_(memory), box_(box), needs_repair_(needs_repair) {}

  // Makes runs end at the faces of the box, along its first `axes` axes.
  void cut(Node& root, std::size_t axis, std::size_t axes) {
    on_leaves<false>(root, axis, [&](Node& leaf, Index start, Range part) {
      if (leaf.is_flat()) {
        cut_around<Value>(leaf, start, part);
        return;
      }
      const auto [first, stop] = cut_around<Node>(leaf, start, part);
      for (std::size_t i = first; axis + 1 < axes && i < stop; ++i) {
        cut(leaf.runs<Node>()[i].value, axis + 1, axes);
      }
    });
  }

  // Changes the values and merges runs. All axes but the fastest have been cut.
  template <std::size_t AxesBelow>
  void apply(Node& root, std::size_t axis, auto edit) noexcept {
    on_leaves<true>(root, axis, [&](Node& leaf, Index start, Range part) {
      if constexpr (AxesBelow == 0) {
        splice(leaf, start, part, edit);
      } else {
        Run<Node>* const first = leaf.find<Node>(part.begin);
        Run<Node>* last = first;
        for (;; ++last) {
          apply<AxesBelow - 1>(last->value, axis + 1, edit);
          if (last->end >= part.end) break;
        }
        merge_slabs(leaf, first, last);
      }
    });
  }

 private:
  template <bool Merge, class Change>
  void on_leaves(Node& root, std::size_t axis, Change change) {
    root.is_branch ? descend<Merge>(root, 0, box_[axis], change) : change(root, 0, box_[axis]);
    if (!RunNodes::is_settled(root, root.is_branch ? 2 : 1)) [[unlikely]] {
      try_to([&] { nodes_.settle_root(root); });
    }
  }

  template <bool Merge, class Change>
  void descend(Node& branch, Index start, Range range, Change& change) {
    Run<Node>* const runs = branch.runs<Node>();
    Run<Node>* const first = branch.enter(range);
    Run<Node>* last = first;
    bool settled = true;
    for (start = first == runs ? start : first[-1].end;; range.begin = start = last++->end) {
      Node& part = last->value;
      const Range share{range.begin, std::min(range.end, last->end)};
      part.is_branch ? descend<Merge>(part, start, share, change) : change(part, start, share);
      settled &= RunNodes::is_settled(part, RunNodes::kMinRuns);
      if (last->end >= range.end) break;
    }
    if (!settled) [[unlikely]] {
      try_to([&] {
        nodes_.settle_parts(branch, static_cast<std::size_t>(first - runs),
                            static_cast<std::size_t>(last - runs), Merge);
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

  // Returns the indices of the runs that then make up the part.
  template <class Held>
  std::pair<std::size_t, std::size_t> cut_around(Node& leaf, Index start, Range part) {
    Run<Held>* const runs = leaf.runs<Held>();
    Run<Held>* first = leaf.find<Held>(part.begin);
    if ((first == runs ? start : first[-1].end) != part.begin) split(leaf, first++, part.begin);
    Run<Held>* last = first;
    while (last->end < part.end) ++last;
    if (last->end != part.end) split(leaf, last, part.end);
    return {first - runs, last + 1 - runs};
  }

  template <class Held>
  [[gnu::noinline]] void split(Node& leaf, Run<Held>* run, Index at) {
    Held lower = run->value;
    if constexpr (std::is_same_v<Held, Node>) lower = nodes_.clone(lower);
    std::memmove(run + 1, run,
                 static_cast<std::size_t>(leaf.runs<Held>() + leaf.size++ - run) * sizeof(*run));
    *run = {at, lower};
  }

  // Cuts, changes and merges the runs of a leaf in one sweep, with no branch on their values.
  static void splice(Node& leaf, Index start, Range part, auto edit) noexcept {
    Run<Value>* const runs = leaf.runs<Value>();
    Run<Value>* const stop = runs + leaf.size;
    Run<Value>* const first = leaf.find<Value>(part.begin);

    // The sweep reads one run ahead, because it may write one place ahead.
    Run<Value> run = *first;
    const bool leftmost = first == runs;
    const bool has_head = (leftmost ? start : first[-1].end) < part.begin;
    Value changed = edit(run.value);
    Value previous = has_head ? run.value : leftmost ? ~changed : first[-1].value;
    *first = {part.begin, run.value};
    Run<Value>* out = first + has_head;
    const auto push = [&](Index end, Value value) {
      out -= value == previous;
      *out++ = {end, previous = value};
    };
    Run<Value>* rest = first + 1;
    while (run.end < part.end) {
      const Run<Value> next = *rest++;
      push(run.end, changed);
      run = next;
      changed = edit(run.value);
    }

    // The last run's changed part and its tail are placed once the rest has moved out of the way.

    const bool has_tail = run.end > part.end && run.value != changed;
    out -= changed == previous;
    const bool joins_next = !has_tail && rest != stop && rest->value == changed;
    Run<Value>* const moved = out + 1 + has_tail - joins_next;
    if (moved != rest)
      std::memmove(moved, rest, static_cast<std::size_t>(stop - rest) * sizeof(*rest));
    if (!joins_next) {
      out[has_tail] = run;
      *out = {has_tail ? part.end : run.end, changed};
    }
    leaf.size = static_cast<std::uint16_t>((moved - runs) + (stop - rest));
  }

  // Merges equal neighbours among the changed runs and the two beside them.
  void merge_slabs(Node& leaf, Run<Node>* first, Run<Node>* last) noexcept {
    Run<Node>* const stop = leaf.runs<Node>() + leaf.size;
    Run<Node>* out = first - (first != leaf.runs<Node>());
    Run<Node>* const rest = std::min(last + 2, stop);
    for (Run<Node>* run = out + 1; run != rest; ++run) {
      if (RunNodes::equal(out->value, run->value)) [[unlikely]] {
        nodes_.destroy(run->value);
        out->end = run->end;
      } else if (++out != run) {
        *out = *run;
      }
    }
    if (++out == rest) return;
    std::memmove(out, rest, static_cast<std::size_t>(stop - rest) * sizeof(*rest));
    leaf.size = static_cast<std::uint16_t>(leaf.size - (rest - out));
  }

  RunNodes nodes_;
  const Box& box_;
  bool& needs_repair_;
};

void apply(Pass& pass, Node& root, auto edit) noexcept {
  switch (root.axes_below) {
    case 0: return pass.apply<0>(root, 0, edit);
    case 1: return pass.apply<1>(root, 0, edit);
    default: return pass.apply<2>(root, 0, edit);
  }
}

}  // namespace

RunMap::RunMap(std::size_t rank, std::pmr::memory_resource* memory)
    : root_(RunNodes(memory).blank(rank - 1)), memory_(memory) {}

RunMap::RunMap(RunMap&& other) noexcept
    : root_(std::exchange(other.root_, {})),
      memory_(other.memory_),
      arena_(std::move(other.arena_)),
      needs_repair_(other.needs_repair_) {}

RunMap& RunMap::operator=(RunMap&& other) noexcept {
  std::swap(root_, other.root_);
  std::swap(memory_, other.memory_);
  std::swap(arena_, other.arena_);
  std::swap(needs_repair_, other.needs_repair_);
  return *this;
}

RunMap::~RunMap() {
  if (root_.data != nullptr && !arena_) RunNodes(memory_).destroy(root_);
}

void RunMap::repair() {
  RunNodes(memory_).settle_all(root_);
  needs_repair_ = false;
}

void RunMap::cut_axes(const Box& box, std::size_t axes) {
  leave_arena();
  if (needs_repair_) repair();
  try {
    Pass(memory_, box, needs_repair_).cut(root_, 0, axes);
  } catch (...) {
    needs_repair_ = true;
    throw;
  }
}

void RunMap::prepare(const Box& box) {
  if (root_.axes_below > 0) cut_axes(box, root_.axes_below);
  if (needs_repair_) repair();
}

void RunMap::update(const Box& box, Value keep, Value add) {
  if (arena_) return rebuild({&box[0], 1}, keep, add);
  prepare(box);
  Pass pass(memory_, box, needs_repair_);
  apply(pass, root_, [=](Value value) { return (value & keep) | add; });
}

void RunMap::transform(const Box& box, const std::function<Value(Value)>& change) {
  leave_arena();
  prepare(box);
  Pass pass(memory_, box, needs_repair_);
  apply(pass, root_, std::cref(change));
}

void RunMap::tidy(const Box& box) noexcept {
  if (arena_) return;  // The first cut has failed.
  Pass pass(memory_, box, needs_repair_);
  apply(pass, root_, std::identity{});
}

}  // namespace copyplan::detail

// Changes many ranges of a run map at once, by writing a new tree from left to right.

#include <cstring>
#include <utility>
#include <vector>

#include "common/prefetch.hpp"
#include "state/run_nodes.hpp"

namespace copyplan::detail {
namespace {

using Value = RunMap::Value;
constexpr std::size_t kFill = 36;  // Leaves room to grow before a node must split.

// Owns the nodes of one level until they have parents.
class Builder {
 public:
  Builder(std::pmr::memory_resource* for_nodes, std::pmr::memory_resource* scratch)
      : nodes_(for_nodes), level_(scratch), parents_(scratch) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder() {
    for (const Run<Node>& part : level_) nodes_.destroy(part.value);
    for (const Run<Node>& part : parents_) nodes_.release(part.value);
  }

  // The latest run. The caller keeps it, so that it can stay in registers.
  struct Cursor {
    Run<Value>* place;
    Run<Value>* stop;  // The first spare place of the leaf.
    Value value;
  };

  Cursor start(Value first) {
    Run<Value>* const runs = add_leaf();
    return {runs, runs + kFill, first};
  }

  [[gnu::always_inline]] void push(Cursor& last, Index end, Value value) {
    last.place += std::exchange(last.value, value) != value;
    if (last.place == last.stop) [[unlikely]] {
      last.place = add_leaf();
      last.stop = last.place + kFill;
    }
    *last.place = {end, value};
  }

  Node finish(const Cursor& last) {
    Node& leaf = level_.back().value;
    leaf.size = static_cast<std::uint16_t>(last.place + 1 - leaf.runs<Value>());
    nodes_.settle_root(leaf);  // It may be short, until a change fuses it with its neighbour.
    level_.back().end = kByteLimit;
    while (level_.size() > 1) add_parents();
    const Node root = level_.front().value;
    level_.clear();
    return root;
  }

 private:
  using Level = std::pmr::vector<Run<Node>>;

  Node& add_node(Level& level, bool is_branch, std::size_t size) {
    if (level.size() == level.capacity()) level.reserve(2 * level.size() + 8);
    Node& node =
        level.emplace_back(Run<Node>{0, nodes_.allocate({nullptr, 0, 0, 0, is_branch, 0}, size)})
            .value;
    node.size = static_cast<std::uint16_t>(size);
    return node;
  }

  [[gnu::noinline]] Run<Value>* add_leaf() {
    if (!level_.empty()) level_.back().end = level_.back().value.runs<Value>()[kFill - 1].end;
    Run<Value>* const runs = add_node(level_, false, kFill).runs<Value>();
    // In an arena, the next leaves follow this one.
    for (std::size_t run = 0; run <= kFill; run += 4) prefetch_past(runs + run);
    return runs;
  }

  void add_parents() {
    const std::size_t count = (level_.size() + kFill - 1) / kFill;
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t first = level_.size() * i / count;
      const std::size_t stop = level_.size() * (i + 1) / count;
      std::memcpy(add_node(parents_, true, stop - first).data, &level_[first],
                  (stop - first) * sizeof(Run<Node>));
      parents_.back().end = level_[stop - 1].end;
    }
    level_.swap(parents_);
    parents_.clear();
  }

  RunNodes nodes_;
  Level level_;
  Level parents_;
};

}  // namespace

bool RunMap::prefers_rebuilding(std::size_t ranges) const {
  constexpr std::size_t kFewestRanges = 16;
  constexpr std::size_t kRunsPerRange = 48;  // Rewriting so many takes as long as one change.
  if (arena_) return ranges > 0;
  if (root_.axes_below > 0 || ranges < kFewestRanges) return false;
  std::size_t about = root_.size;
  for (const Node* node = &root_; node->is_branch; node = &node->runs<Node>()->value)
    about *= kFill;
  return about <= kRunsPerRange * ranges;
}

void RunMap::rebuild(std::span<const Range> ranges, Value keep, Value add) {
  constexpr std::size_t kRangesForArena = 512;
  std::unique_ptr<Arena, DeleteArena> arena;
  if (ranges.size() >= kRangesForArena) {
    arena.reset(std::pmr::polymorphic_allocator<>(memory_).new_object<Arena>(memory_));
  }
  Builder builder(arena ? arena.get() : memory_, memory_);
  Builder::Cursor cursor{};
  const Range* next = ranges.data();
  const Range* const stop = next + ranges.size();
  visit_leaves({0, kByteLimit}, [&](const Run<Value>* run, Range part) {
    const auto changed = [keep, add](Value old) { return (old & keep) | add; };
    const Range* range = next;
    if (part.begin == 0) {
      cursor = builder.start(range != stop && range->begin == 0 ? changed(run->value) : run->value);
    }
    Builder::Cursor last = cursor;
    if (range != stop && range->begin <= part.begin && part.end < range->end) {  // The whole leaf.
      do builder.push(last, run->end, changed(run->value));
      while (run++->end < part.end);
    } else {
      for (Index at = part.begin; at < part.end; at = run++->end) {
        const auto [end, old] = *run;
        const Value inside = changed(old);
        for (; range != stop && range->begin < end; ++range) {
          const auto [from, to] = *range;
          if (at < from) builder.push(last, from, old);
          builder.push(last, at = std::min(to, end), inside);
          if (to > end) break;
        }
        if (at < end) builder.push(last, end, old);
      }
    }
    next = range, cursor = last;
  });
  const Node old = std::exchange(root_, builder.finish(cursor));
  if (!arena_) RunNodes(memory_).destroy(old);
  arena_ = std::move(arena);
  needs_repair_ = false;
}

}  // namespace copyplan::detail

// Changes many ranges of a run map at once, by writing a new tree from left to right.

#include <cstring>
#include <utility>
#include <vector>

#include "copyplan/detail/prefetch.hpp"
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
    Value value;
  };

  /// `unlike` differs from the first value to be pushed.
  Cursor start(Value unlike) { return {runs_.data(), unlike}; }

  [[gnu::always_inline]] void push(Cursor& last, Index end, Value value) {
    last.place += std::exchange(last.value, value) != value;
    *last.place = {end, value};
    if (last.place == &runs_.back()) [[unlikely]] {
      last.place = emit_leaf();
    }
  }

  Node finish(Cursor last) {
    emit_all(level_, false, &runs_[1], static_cast<std::size_t>(last.place - runs_.data()));
    while (level_.size() > 1) {
      emit_all(parents_, true, level_.data(), level_.size());
      level_.swap(parents_);
      parents_.clear();
    }
    const Node root = level_.front().value;
    level_.clear();
    return root;
  }

 private:
  static constexpr std::size_t kBehind = RunNodes::kMinRuns + 1;
  using Level = std::pmr::vector<Run<Node>>;

  // The runs that stay behind keep the last leaf from being too short.
  [[gnu::noinline]] Run<Value>* emit_leaf() {
    emit(level_, false, &runs_[1], kFill);
    std::memcpy(&runs_[1], &runs_[1 + kFill], kBehind * sizeof(runs_[0]));
    // In an arena, the next leaves follow this one.
    const auto* const leaf = level_.back().value.runs<Value>();
    for (std::size_t run = 0; run < kFill + 4; run += 4) prefetch_past(leaf + run);
    return &runs_[kBehind];
  }

  template <class Held>
  void emit(Level& level, bool is_branch, const Run<Held>* runs, std::size_t count) {
    if (level.size() == level.capacity()) level.reserve(2 * level.size() + 8);
    Node node = nodes_.allocate({nullptr, 0, 0, 0, is_branch, 0}, count);
    node.size = static_cast<std::uint16_t>(count);
    std::memcpy(node.data, runs, count * sizeof(*runs));
    level.push_back({runs[count - 1].end, node});
  }

  template <class Held>
  void emit_all(Level& level, bool is_branch, const Run<Held>* runs, std::size_t count) {
    const std::size_t parts = (count + kFill - 1) / kFill;
    for (std::size_t i = 0; i < parts; ++i) {
      emit(level, is_branch, runs + count * i / parts, count * (i + 1) / parts - count * i / parts);
    }
  }

  RunNodes nodes_;
  Level level_;
  Level parents_;
  std::array<Run<Value>, 1 + kFill + kBehind> runs_{};  // From index 1.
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
    const Range* range = next;
    Builder::Cursor last = cursor;
    for (Index at = part.begin; at < part.end; at = run++->end) {
      const auto [end, old] = *run;
      const Value changed = (old & keep) | add;
      if (at == 0) last = builder.start(range != stop && range->begin == 0 ? ~changed : ~old);
      for (; range != stop && range->begin < end; ++range) {
        if (at < range->begin) builder.push(last, range->begin, old);
        builder.push(last, at = std::min(range->end, end), changed);
        if (range->end > end) break;
      }
      if (at < end) builder.push(last, end, old);
    }
    next = range, cursor = last;
  });
  const Node old = std::exchange(root_, builder.finish(cursor));
  if (!arena_) RunNodes(memory_).destroy(old);
  arena_ = std::move(arena);
  needs_repair_ = false;
}

}  // namespace copyplan::detail

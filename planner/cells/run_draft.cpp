// Changes many ranges of a run map in one sweep, at the cost of the nodes that they touch.

#include <cstring>
#include <new>
#include <utility>

#include "cells/run_map.hpp"
#include "common/room.hpp"

namespace copyplan::detail {
namespace {

using Value = RunMap::Value;
constexpr std::size_t kFill = 36;  // Leaves room to grow before a node must split.

// Releases the drafts at and below a node. A committed node has none below it.
void destroy_drafts(RunNodes& nodes, const Node& node) noexcept {
  if (!node.is_draft) return;
  for (const Run<Node>& child : node.children()) destroy_drafts(nodes, child.value);
  nodes.release(node);
}

void clear_draft_marks(Node& node) noexcept {
  node.is_draft = false;
  for (Run<Node>& child : node.children()) clear_draft_marks(child.value);
}

void settle_drafts(RunNodes& nodes, Node& branch) {
  for (Run<Node>& child : branch.children()) {
    if (std::exchange(child.value.is_draft, false)) settle_drafts(nodes, child.value);
  }
  if (branch.is_branch) nodes.settle_children(branch, 0, branch.size - 1U);
}

}  // namespace

// Writes new nodes for those that the ranges touch. The map's tree stays as it is until `finish`.
class RunMap::Drafter {
 public:
  explicit Drafter(RunMap& map)
      : map_(map),
        nodes_(map.memory_),
        runs_(map.memory_),
        level_(map.memory_),
        made_(map.memory_),
        replaced_(map.memory_) {}
  Drafter(const Drafter&) = delete;
  Drafter& operator=(const Drafter&) = delete;
  ~Drafter() {
    for (const Node& node : made_) nodes_.release(node);
  }

  void edit(const Range* ranges, std::size_t count, std::size_t stride, Edit how) {
    next_ = ranges;
    left_ = count;
    stride_ = stride;
    edit_ = how;
    const Run<Node> root{map_.root_.end(), map_.root_};
    rewrite({&root, 1}, 0);
  }

  void add_leaves(std::span<const Run<Value>> runs) { pack(runs, level_); }

  // Gives the new nodes one root, and makes that the map's.
  void finish() {
    while (level_.size() > 1) add_parents(0);
    make_room(map_.outdated_, map_.outdated_.size() + replaced_.size());
    for (const Node& node : replaced_) {
      if (node.is_draft) {
        nodes_.release(node);
      } else {
        map_.outdated_.push_back(node);
      }
    }
    if (!map_.root_.is_draft) map_.committed_root_ = map_.root_;
    map_.root_ = level_.front().value;
    made_.clear();
  }

 private:
  using Level = std::pmr::vector<Run<Node>>;

  // Appends to `level_` the nodes that stand for these siblings, the first of which begins at
  // `start`.
  void rewrite(std::span<const Run<Node>> siblings, Index start) {
    for (const auto& [end, node] : siblings) {
      if (left_ == 0 || next_->begin >= end) {
        flush_runs();
        level_.push_back({end, node});
      } else if (node.is_branch) {
        replaced_.push_back(node);
        const std::size_t first = level_.size();
        rewrite(node.children(), start);
        add_parents(first);
      } else {
        replaced_.push_back(node);
        edit_leaf(node, start);
      }
      start = end;
    }
    flush_runs();
  }

  // Appends the leaf's edited runs to `runs_`, where those of touched neighbours merge with them.
  // It works on locals, which a store to a run cannot be taken to change.
  void edit_leaf(const Node& leaf, Index start) {
    const std::size_t stride = stride_;
    const Range* range = next_;
    std::size_t left = left_;
    Run<Value>* full = make_way();
    Run<Value>* out = runs_.data() + run_count_;
    Value previous = run_count_ > 0 ? out[-1].value : 0;
    bool can_merge = run_count_ > 0;
    const auto push = [&](Index end, Value value) {
      out -= can_merge && value == previous;
      *out++ = {end, value};
      previous = value;
      can_merge = true;
    };
    for (const auto [end, old] : std::span(leaf.runs<Value>(), leaf.size)) {
      const Value edited = left > 0 && range->begin < end ? edit_(old) : old;
      while (left > 0 && range->begin < end) {
        const auto [from, to] = *range;
        if (start < from) push(from, old);
        start = std::min(to, end);
        push(start, edited);
        if (to > end) break;
        --left;
        range += left > 0 ? stride : 0;
        if (out >= full) [[unlikely]] {
          run_count_ = static_cast<std::size_t>(out - runs_.data());
          full = make_way();
          out = runs_.data() + run_count_;
        }
      }
      if (start < end) push(end, old);
      start = end;
    }
    run_count_ = static_cast<std::size_t>(out - runs_.data());
    next_ = range;
    left_ = left;
  }

  // Returns how far `runs_` may fill before this must be called again; past that there is room for
  // what the rest of a leaf adds without ending a range. It grows to a size that stays in the
  // cache, and then sheds whole leaves.
  [[gnu::noinline]] Run<Value>* make_way() {
    constexpr std::size_t kShed = 16 * kFill;
    constexpr std::size_t kMargin = 2 * Node::kMaxSize + 4;
    if (run_count_ >= kShed + kFill) {
      add_leaves({runs_.data(), kShed});
      run_count_ -= kShed;
      std::copy_n(&runs_[kShed], run_count_, runs_.data());
    }
    const std::size_t full = run_count_ < kFill ? kFill : kShed + kFill;
    grow_to(runs_, full + kMargin);
    return runs_.data() + full;
  }

  void flush_runs() {
    if (run_count_ > 0) add_leaves({runs_.data(), std::exchange(run_count_, 0)});
  }

  // Replaces the nodes of `level_` from `first` on with parents for them.
  void add_parents(std::size_t first) {
    Level parents(map_.memory_);
    pack(std::span<const Run<Node>>(level_).subspan(first), parents);
    level_.resize(first);
    level_.insert(level_.end(), parents.begin(), parents.end());
  }

  // Deals runs out evenly to new nodes.
  template <class Held>
  void pack(std::span<const Run<Held>> runs, Level& out) {
    const std::size_t count =
        runs.size() <= RunNodes::kMaxRuns ? 1 : (runs.size() + kFill - 1) / kFill;
    make_room(made_, made_.size() + count);
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t first = runs.size() * i / count;
      const std::size_t size = runs.size() * (i + 1) / count - first;
      Node& node = made_.emplace_back(nodes_.allocate(std::is_same_v<Held, Node>, size));
      std::memcpy(node.data, &runs[first], size * sizeof(Run<Held>));
      node.size = static_cast<std::uint16_t>(size);
      node.is_draft = true;
      out.push_back({node.end(), node});
    }
  }

  RunMap& map_;
  RunNodes nodes_;
  const Range* next_ = nullptr;  // The first range that is not done.
  std::size_t left_ = 0;
  std::size_t stride_ = 1;
  Edit edit_{};
  std::pmr::vector<Run<Value>> runs_;  // Edited runs that have no leaf yet.
  std::size_t run_count_ = 0;
  Level level_;                  // A stack of nodes that have no parent yet.
  std::pmr::vector<Node> made_;  // Owned until `finish`.
  std::pmr::vector<Node> replaced_;
};

RunMap::RunMap(std::span<const Run<Value>> runs, std::pmr::memory_resource* memory)
    : memory_(memory), outdated_(memory) {
  Drafter drafter(*this);
  drafter.add_leaves(runs);
  drafter.finish();
  commit();
}

void RunMap::draft(const Range* ranges, std::size_t count, std::size_t stride, Edit edit) {
  if (needs_repair_) repair();
  Drafter drafter(*this);
  drafter.edit(ranges, count, stride, edit);
  drafter.finish();
}

void RunMap::commit() noexcept {
  if (!root_.is_draft) return;
  RunNodes nodes(memory_);
  for (const Node& node : outdated_) nodes.release(node);
  outdated_ = std::pmr::vector<Node>(memory_);
  try {
    root_.is_draft = false;
    settle_drafts(nodes, root_);
    nodes.settle_root(root_);
  } catch (const std::bad_alloc&) {
    needs_repair_ = true;
    clear_draft_marks(root_);
  }
}

void RunMap::roll_back() noexcept {
  if (!root_.is_draft) return;
  RunNodes nodes(memory_);
  destroy_drafts(nodes, root_);
  root_ = committed_root_;
  outdated_.clear();
}

}  // namespace copyplan::detail

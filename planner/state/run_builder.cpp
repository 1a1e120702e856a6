// Changes many ranges of a run map at once, by writing a new tree from left to right.

#include <cstring>
#include <utility>
#include <vector>

#include "state/run_nodes.hpp"

namespace copyplan::detail {
namespace {

using Value = RunMap::Value;
constexpr std::size_t kFill = 36;  // Leaves room to grow before a node must split.

// Owns the nodes of one level until they have parents.
class Builder {
 public:
  explicit Builder(std::pmr::memory_resource* memory)
      : nodes_(memory), level_(memory), parents_(memory) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder() {
    for (const Run<Node>& part : level_) nodes_.destroy(part.value);
    for (const Run<Node>& part : parents_) nodes_.release(part.value);
  }

  void push(Index end, Value value) {
    count_ -= runs_[count_].value == value && count_ > 0;
    runs_[++count_] = {end, value};
    if (count_ <= kFill + RunNodes::kMinRuns) return;
    // The runs that stay behind keep the last leaf from being too short.
    emit(level_, false, &runs_[1], kFill);
    std::memmove(&runs_[1], &runs_[1 + kFill], (count_ -= kFill) * sizeof(runs_[0]));
  }

  Node finish() {
    emit_all(level_, false, &runs_[1], count_);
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
  using Level = std::pmr::vector<Run<Node>>;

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
  std::array<Run<Value>, kFill + RunNodes::kMinRuns + 2> runs_{};  // From index 1.
  std::size_t count_ = 0;
};

}  // namespace

bool RunMap::prefers_rebuilding(std::size_t ranges) const {
  constexpr std::size_t kFewestRanges = 16;
  constexpr std::size_t kRunsPerRange = 24;  // Rewriting so many takes as long as one change.
  if (root_.axes_below > 0 || ranges < kFewestRanges) return false;
  std::size_t about = root_.size;
  for (const Node* node = &root_; node->is_branch; node = &node->runs<Node>()->value)
    about *= kFill;
  return about <= kRunsPerRange * ranges;
}

void RunMap::rebuild(std::span<const Box> boxes, Value keep, Value add) {
  Builder builder(memory_);
  auto box = boxes.begin();
  visit_leaves({0, kByteLimit}, [&](const Run<Value>* run, Range part) {
    for (Index at = part.begin; at < part.end; at = run++->end) {
      for (; box != boxes.end() && (*box)[0].begin < run->end; ++box) {
        const Range range = (*box)[0];
        if (at < range.begin) builder.push(range.begin, run->value);
        builder.push(at = std::min(range.end, run->end), (run->value & keep) | add);
        if (range.end > run->end) break;
      }
      if (at < run->end) builder.push(run->end, run->value);
    }
  });
  RunNodes(memory_).destroy(std::exchange(root_, builder.finish()));
  needs_repair_ = false;
}

}  // namespace copyplan::detail

#pragma once

#include <algorithm>
#include <cstdint>
#include <memory_resource>
#include <span>

#include "copyplan/planner/range.hpp"

namespace copyplan::detail {

/// A stretch of one axis. It begins where the run before it ends.
template <class Held>
struct Run {
  Index end;
  Held value;
};

/// A node of a run map's B-tree. A leaf's runs hold values, and a branch's hold nodes. It is
/// trivially copyable, so that runs move by `memmove`; the map owns what it points to.
struct Node {
  static constexpr std::size_t kMaxSize = 48;

  void* data;
  std::uint16_t size;
  std::uint16_t capacity;
  bool is_branch;
  bool is_draft;  // Made by changes that may still be rolled back.

  template <class Held>
  [[nodiscard]] Run<Held>* runs() const {
    return static_cast<Run<Held>*>(data);
  }
  /// None, if it is a leaf.
  [[nodiscard]] std::span<Run<Node>> children() const {
    return {runs<Node>(), is_branch ? std::size_t{size} : 0};
  }
  [[nodiscard]] Index end() const {
    return is_branch ? runs<Node>()[size - 1].end : runs<std::uint64_t>()[size - 1].end;
  }

  /// Starts the cache misses of a node's runs.
  [[gnu::always_inline]] void prefetch(std::size_t bytes) const {
#pragma GCC unroll 16
    for (std::size_t at = 0; at < bytes; at += 64) {
      __builtin_prefetch(static_cast<char*>(data) + at);
    }
  }

  /// The run that holds `at`. A long node is searched in two rounds of independent loads, which
  /// also overlaps its cache misses, and with no branch that a CPU could not predict.
  template <class Held>
  [[nodiscard, gnu::always_inline]] Run<Held>* find(Index at) const {
    constexpr std::size_t kGroup = 8;
    Run<Held>* first = runs<Held>();
    const std::size_t count = size;
    if (count <= kGroup) {
      while (first->end <= at && first + 1 != runs<Held>() + count) ++first;
      return first;
    }
    std::size_t groups = 0;
#pragma GCC unroll 8
    for (std::size_t stop = kGroup; stop < kMaxSize; stop += kGroup) {
      groups += first[std::min(stop, count) - 1].end <= at;
    }
    first += std::min(groups * kGroup, count - kGroup);
    std::size_t before = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i + 1 < kGroup; ++i) before += first[i].end <= at;
    return first + before;
  }

  /// The first child of a branch that a range meets. Its cache misses are started together with
  /// those of the next child, where the range goes on into that one.
  [[nodiscard, gnu::always_inline]] Run<Node>* enter(Range range) const {
    Run<Node>* const child = find<Node>(range.begin);
    child->value.prefetch(640);
    child[child->end < range.end].value.prefetch(384);
    return child;
  }
};

/// The storage and balance of a run map's nodes. Nothing here changes what a map holds.
///
/// A node is *settled* if it has neither too few runs nor too many, and `kSpare` free places: all
/// that one range can add to it. So a change of one range needs no memory once it has begun, and
/// the nodes are settled again after it.
class RunNodes {
 public:
  static constexpr std::size_t kSpare = 2;
  static constexpr std::size_t kMaxRuns = Node::kMaxSize - kSpare;
  // With these two, a leaf takes under 40 bytes a run however it has grown or shrunk.
  static constexpr std::size_t kMinRuns = 16;
  static constexpr std::size_t kMaxFree = 18;

  explicit RunNodes(std::pmr::memory_resource* memory) : memory_(memory) {}

  /// An empty node with room for so many runs.
  Node allocate(bool is_branch, std::size_t runs);
  void release(const Node& node) noexcept;
  /// Releases a node and all below it.
  void destroy(const Node& node) noexcept;

  static bool is_settled(const Node& node, std::size_t min_runs) {
    return node.size - min_runs <= kMaxRuns - min_runs &&
           std::size_t{node.capacity} - node.size - kSpare <= kMaxFree - kSpare;
  }

  /// Settles the children of a branch from `first` to `last`, both included.
  void settle_children(Node& branch, std::size_t first, std::size_t last);
  void settle_root(Node& root);
  void settle_all(Node& root);

 private:
  void refit(Node& node, std::size_t runs);
  void split(Node& branch, std::size_t child);
  void fuse(Node& branch, std::size_t left);
  void settle_below(Node& node);

  std::pmr::memory_resource* memory_;
};

}  // namespace copyplan::detail

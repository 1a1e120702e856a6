#pragma once

#include "state/run_map.hpp"

namespace copyplan::detail {

/// The storage and balance of a run map's nodes. Nothing here changes what a map holds.
///
/// Between changes every node has `kSpare` free places, all that one range can add to it. So a
/// change needs no memory once it has begun, and the nodes are brought back into shape after it.
class RunNodes {
 public:
  static constexpr std::size_t kSpare = 2;
  static constexpr std::size_t kMaxRuns = Node::kMaxSize - kSpare;
  // With these two, a leaf takes under 40 bytes a run however it has grown or shrunk.
  static constexpr std::size_t kMinRuns = 16;
  static constexpr std::size_t kMaxFree = 18;

  explicit RunNodes(std::pmr::memory_resource* memory) : memory_(memory) {}

  /// An axis that maps everything to zero.
  Node blank(std::size_t axes_below);
  Node clone(const Node& node);
  void destroy(const Node& node) noexcept;
  /// Whether two axes map every element alike.
  static bool equal(const Node& a, const Node& b) {
    if (a.is_branch || b.is_branch) return equal_runs(a, b);
    if (a.size != b.size) return false;
    if (!a.is_flat()) return equal_runs(a, b);
    const Run<RunMap::Value>* const runs = a.runs<RunMap::Value>();
    return std::equal(
        runs, runs + a.size, b.runs<RunMap::Value>(),
        [](const auto& x, const auto& y) { return x.value == y.value && x.end == y.end; });
  }

  /// Whether a node has the right number of runs and free places.
  static bool is_settled(const Node& node, std::size_t min_runs) {
    return node.size - min_runs <= kMaxRuns - min_runs &&
           std::size_t{node.capacity} - node.size - kSpare <= kMaxFree - kSpare;
  }

  // Each of these settles nodes. With `merge`, equal runs that become neighbours are joined.
  void settle_parts(Node& branch, std::size_t first, std::size_t last, bool merge);
  void settle_root(Node& root);
  void settle_all(Node& root);

  /// An empty node with room for so many runs.
  Node allocate(const Node& like, std::size_t runs);
  void release(const Node& node) noexcept;

 private:
  static bool equal_runs(const Node& a, const Node& b);
  void refit(Node& node, std::size_t runs);
  void split(Node& branch, std::size_t part);
  void fuse(Node& branch, std::size_t left, bool merge);
  void settle_below(Node& node);

  std::pmr::memory_resource* memory_;
};

}  // namespace copyplan::detail

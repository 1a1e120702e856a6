#include "routing/spanning_tree.hpp"

#include <algorithm>

namespace copyplan::detail {

std::uint32_t SpanningTree::leader_of(std::uint32_t node) {
  while (nodes_[node].leader != node) {
    nodes_[node].leader = nodes_[nodes_[node].leader].leader;
    node = nodes_[node].leader;
  }
  return node;
}

// Adds a link, unless it would close a circle.
void SpanningTree::join(ReplicaId a, ReplicaId b) {
  const std::uint32_t first = leader_of(network_.member(a));
  const std::uint32_t second = leader_of(network_.member(b));
  if (first == second) return;
  nodes_[second].leader = first;
  ends_.push_back(network_.member(a));
  ends_.push_back(network_.member(b));
}

// Lines up the first holders by where their data lie, and joins each to the next.
void SpanningTree::join_neighbours(std::span<const Move> moves) {
  const State& state = network_.state();
  places_.clear();
  for (const Move& move : moves) {
    Box corner = move.box;
    for (std::size_t axis = 0; axis < corner.rank(); ++axis) {
      corner[axis].end = corner[axis].begin + 1;
    }
    state.holders.visit(corner, [&](const Box& /*cell*/, Holders held) {
      if (state.sets.contains(held, move.from)) places_.push_back({corner, move.from});
    });
  }
  std::ranges::sort(places_);
  for (std::size_t i = 1; i < places_.size(); ++i) {
    const ReplicaId a = places_[i - 1].id;
    const ReplicaId b = places_[i].id;
    const auto takes_from = [&](ReplicaId to, ReplicaId from) {
      const bool has_room =
          covers(state.slots[to].layout.window(), hull(places_[i - 1].corner, places_[i].corner));
      return has_room && network_.price(from, to).exists();
    };
    if (takes_from(a, b) && takes_from(b, a)) join(a, b);
  }
}

void SpanningTree::hang_from(std::uint32_t root) {
  nodes_[root].depth = 0;
  queue_.assign(1, root);
  for (std::size_t i = 0; i < queue_.size(); ++i) {
    const std::uint32_t node = queue_[i];
    height_ = std::max(height_, nodes_[node].depth);
    for (const std::uint32_t end : ends_by_node_[node]) {
      const std::uint32_t other = ends_[end ^ 1];
      if (nodes_[other].depth != kNone) continue;
      nodes_[other].parent = node;
      nodes_[other].depth = nodes_[node].depth + 1;
      queue_.push_back(other);
    }
  }
}

void SpanningTree::grow(std::span<const Move> moves) {
  nodes_.clear();
  while (nodes_.size() < network_.members()) nodes_.push_back({next_number(nodes_)});
  ends_.clear();
  join_neighbours(moves);
  for (const Move& move : moves) join(move.from, move.to);
  ends_by_node_.fill(nodes_.size(), ends_.size(), [&](std::uint32_t i) { return ends_[i]; });
  height_ = 0;
  for (std::uint32_t node = 0; node < nodes_.size(); ++node) {
    if (nodes_[node].depth == kNone) hang_from(node);
  }
}

std::uint32_t SpanningTree::turn(ReplicaId from, ReplicaId to) const {
  if (!network_.has(from) || !network_.has(to)) return 0;
  const Node& sender = nodes_[network_.member(from)];
  const Node& receiver = nodes_[network_.member(to)];
  if (sender.parent == network_.member(to)) return height_ + 1 - sender.depth;
  return receiver.parent == network_.member(from) ? height_ + receiver.depth : 0;
}

}  // namespace copyplan::detail

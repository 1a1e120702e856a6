#pragma once

#include "routing/network.hpp"

namespace copyplan::detail {

/// A tree of links over the replicas of a step. Gathering up it and scattering down it takes few
/// copies, since all that crosses one link in one direction can travel together. That makes one
/// copy where the data on either side adjoin, so the tree joins such neighbours first.
class SpanningTree {
 public:
  explicit SpanningTree(const Network& network) : network_(network) {}

  /// Spans the replicas of these moves, whose links it falls back on.
  void grow(std::span<const Move> moves);

  /// When the link between two replicas has its turn, from 1 on: all links up the tree, the deepest
  /// first, and then those down it. Zero if the tree lacks the link.
  [[nodiscard]] std::uint32_t turn(ReplicaId from, ReplicaId to) const;

 private:
  struct Node {
    std::uint32_t leader = 0;  // Leads towards the one node that stands for its part of the tree.
    std::uint32_t parent = kNone;
    std::uint32_t depth = kNone;
  };
  struct Place {
    Box corner;
    ReplicaId id;
    auto operator<=>(const Place&) const = default;
  };

  void join_neighbours(std::span<const Move> moves);
  std::uint32_t leader_of(std::uint32_t node);
  void join(ReplicaId a, ReplicaId b);
  void hang_from(std::uint32_t root);

  const Network& network_;
  std::vector<Node> nodes_;  // For each member.
  std::vector<Place> places_;
  std::vector<std::uint32_t> ends_;  // Two nodes for each link.
  Buckets ends_by_node_;
  std::vector<std::uint32_t> queue_;
  std::uint32_t height_ = 0;
};

}  // namespace copyplan::detail

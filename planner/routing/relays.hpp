#pragma once

#include "routing/network.hpp"

namespace copyplan::detail {

/// The replicas that could relay a step, and the links among their memories. Finding them is the
/// one part of planning that looks at every replica.
class Relays {
 public:
  explicit Relays(std::pmr::memory_resource* memory) : network_(memory) {}

  /// Takes the replicas whose windows meet the box around all that the step lacks.
  void find(const State& state, const Senders& senders, const Box& bounds);

  [[nodiscard]] std::span<const ReplicaId> ids() const { return network_.replicas(); }
  [[nodiscard]] const Network& network() const { return network_; }

  /// This port, and those with a link to it. The list lasts until the next call.
  std::span<const std::uint32_t> feeders(std::uint32_t port);

  /// False only if no way through them costs less than the direct link from any of `sources`.
  [[nodiscard]] bool may_undercut(std::span<const ReplicaId> sources, ReplicaId to) const;

 private:
  struct List {  // A part of `feeders_`, once it has been asked for.
    std::uint32_t first = kNone;
    std::uint32_t size = 0;
  };

  Network network_;
  std::vector<List> lists_;
  std::vector<std::uint32_t> feeders_;
};

/// Whether the topology alone rules out that a relay costs less than these direct links.
inline bool are_shortest(const State& state, std::span<const ReplicaId> sources, ReplicaId to) {
  // Of the default links, only the one between hosts is slower than two others.
  const auto is_gpu = [&](ReplicaId id) { return state.slots[id].site.memory.is_gpu; };
  return state.topology->is_default() && (is_gpu(to) || std::ranges::all_of(sources, is_gpu));
}

}  // namespace copyplan::detail

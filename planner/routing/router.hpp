#pragma once

#include <span>
#include <vector>

#include "solver/sources.hpp"

namespace copyplan::detail {

/// A box that one replica must receive, for itself or to pass on.
struct Delivery {
  static constexpr ReplicaId kAnySource = ~ReplicaId{0};

  Box box;
  ReplicaId to = 0;
  ReplicaId pin = kAnySource;  ///< The relay that fetches the box for this delivery alone.
  std::uint32_t level = 1;     ///< Its source holds the box once all lower levels are done.
  bool forwards = false;       ///< Whether a higher level relies on it.
};

/// Finds relays. For each cell it grows one tree from the holders to all that need the cell, so
/// that a relay fetches it once however many it serves.
class Router {
 public:
  Router(HolderSets& sets, std::pmr::memory_resource* memory) : sets_(sets), memory_(memory) {}

  /// `needers` maps each missing element, all inside `bounds`, to the replicas that need it.
  /// Throws `no_route`.
  void route(const State& state, const CellMap& needers, const Box& bounds, Goal goal,
             std::vector<Delivery>& out);

 private:
  static constexpr std::uint32_t kNone = ~std::uint32_t{0};
  using Distance = std::pair<std::uint32_t, Cost>;  // Hops, unless the goal is time; then cost.

  struct Cell {
    Box box;
    Holders holders;
    Holders needers;
    Holders covering;  // The replicas whose windows cover it.
  };
  struct Place {  // What is known of a replica in the current cell and the current search.
    std::uint32_t delivery = kNone;
    std::uint64_t search = 0;
    Distance distance;
    ReplicaId next = 0;
    std::uint32_t first_feeder = kNone;
    std::uint32_t feeder_count = 0;
  };

  void grow_tree(const Cell& cell, std::vector<Delivery>& out);
  void attach(const Cell& cell, ReplicaId needer, std::size_t tree, std::vector<Delivery>& out);
  std::span<const ReplicaId> feeders(ReplicaId to);
  [[noreturn]] void refuse(const Cell& cell, ReplicaId needer);

  HolderSets& sets_;
  std::pmr::memory_resource* memory_;
  const State* state_ = nullptr;
  std::uint32_t hop_ = 1;
  std::uint64_t search_ = 0;
  std::vector<Place> places_;
  std::vector<ReplicaId> feeders_;
  std::vector<std::pair<Distance, ReplicaId>> frontier_;
};

}  // namespace copyplan::detail

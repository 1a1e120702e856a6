#pragma once

#include <span>
#include <vector>

#include "problem.hpp"
#include "routing/spanning_tree.hpp"

namespace copyplan::detail {

/// A box that one replica must receive, for itself or to pass on.
struct Delivery {
  static constexpr ReplicaId kAnySource = ~ReplicaId{0};

  Box box;
  ReplicaId to = 0;
  ReplicaId pin = kAnySource;  ///< The one source that it must come from.
  std::uint32_t level = 1;     ///< Its source holds the box once all lower levels are done.
  bool forwards = false;       ///< Whether a higher level relies on it.
};

/// Finds relays. For each cell it grows one tree from the holders to all that need the cell, so
/// that a relay fetches it once however many it serves.
class Router {
 public:
  Router(HolderSets& sets, std::pmr::memory_resource* memory) : sets_(sets), memory_(memory) {}

  /// `needers` maps each missing element, all inside `bounds`, to the replicas that need it.
  /// Throws `no_route`. Given a tree, it keeps to its links and their turns, or returns false.
  bool route(const Problem& problem, const CellMap& needers, const Box& bounds,
             const SpanningTree* tree, std::vector<Delivery>& out);

  /// Whether the last route gave a replica elements that it does not need.
  [[nodiscard]] bool has_used_relay() const { return has_used_relay_; }

 private:
  using Distance = std::pair<std::uint32_t, Cost>;  // Hops, unless the goal is time; then cost.

  struct Cell {
    Box box;
    Holders holders;
    Holders needers;
    Holders covering;  // The replicas whose windows cover it.
  };
  struct Place {  // A replica that covers the current cell and does not hold it.
    ReplicaId id;
    std::uint32_t delivery = kNone;
    std::uint32_t searched_for = kNone;  // The rest is of the search for this needer.
    std::uint32_t next = kNone;
    Distance distance{};
  };
  struct Way {  // How a needer is reached: from `source` to `entry`, and on by `Place::next`.
    Distance distance{kNone, kNever};
    ReplicaId source = 0;
    std::uint32_t feeding = kNone;  // The delivery to `source`, unless that is a holder.
    std::uint32_t entry = kNone;
  };

  [[nodiscard]] Price price(ReplicaId from, ReplicaId to) const;
  [[nodiscard]] bool is_served_directly(const Cell& cell, ReplicaId needer) const;
  Way search(const Cell& cell, std::uint32_t needer, std::span<const Delivery> tree);
  void follow(const Cell& cell, Way way, std::size_t first, std::vector<Delivery>& out);
  bool grow_tree(const Cell& cell, std::vector<Delivery>& out);
  [[noreturn]] void refuse(const Cell& cell, ReplicaId needer) const;

  HolderSets& sets_;
  std::pmr::memory_resource* memory_;
  const Problem* problem_ = nullptr;
  const SpanningTree* tree_ = nullptr;
  bool has_used_relay_ = false;
  std::vector<Place> places_;
  std::vector<std::pair<Distance, std::uint32_t>> frontier_;
};

/// False only if no way through other replicas costs less than a direct copy from any of `sources`.
bool relays_may_pay(const State& state, const Senders& senders, std::span<const ReplicaId> sources,
                    ReplicaId to);

}  // namespace copyplan::detail

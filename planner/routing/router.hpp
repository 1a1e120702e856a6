#pragma once

#include <span>
#include <vector>

#include "problem.hpp"
#include "routing/relays.hpp"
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

/// A box that a replica needs, or that its window covers.
struct Stake {
  Box box;
  ReplicaId id = 0;
  auto operator<=>(const Stake&) const = default;
};

/// Finds relays. For each cell it grows one tree from the holders to all that need the cell, so
/// that a relay fetches it once however many it serves.
class Router {
 public:
  Router(HolderSets& sets, std::pmr::memory_resource* memory)
      : sets_(sets), memory_(memory), relays_(memory) {}

  /// False only if no relay for `bounds` costs less than the direct link from any of `sources`.
  bool relays_may_pay(const Problem& problem, const Box& bounds, std::span<const ReplicaId> sources,
                      ReplicaId to);

  /// `needs` has all that is missing, and is reordered. Throws `no_route`. Given a tree, it keeps
  /// to its links and their turns, and returns false if they are not enough.
  bool route(const Problem& problem, std::span<Stake> needs, const SpanningTree* tree,
             std::vector<Delivery>& out);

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
  struct Place {  // A replica that covers the current cell.
    ReplicaId id;
    bool is_holder;
    std::uint32_t same_port;  // The previous place in its memory.
    std::uint32_t delivery = kNone;
    std::uint32_t searched_for = kNone;  // The rest is of the search for this needer.
    std::uint32_t next = kNone;
    Distance distance{};
  };
  struct Way {  // How a needer is reached: from `source` to `entry`, and on by `Place::next`.
    Distance distance{kNone, kNever};
    std::uint32_t source = kNone;
    std::uint32_t entry = kNone;
  };

  Holders set_of(std::span<const Stake> stakes);
  void paint(std::span<Stake> stakes, CellMap& map);
  [[nodiscard]] Price price(ReplicaId from, ReplicaId to) const;
  [[nodiscard]] bool is_served_directly(const Cell& cell, ReplicaId needer) const;
  void reach(std::uint32_t place, std::uint32_t needer, const Distance& distance,
             std::uint32_t next);
  Way search(const Cell& cell, std::uint32_t needer);
  void follow(const Cell& cell, const Way& way, std::vector<Delivery>& out);
  void list_places(const Cell& cell);
  bool grow_tree(const Cell& cell, std::vector<Delivery>& out);
  [[noreturn]] void refuse(const Cell& cell, ReplicaId needer) const;

  HolderSets& sets_;
  std::pmr::memory_resource* memory_;
  Relays relays_;
  const Problem* problem_ = nullptr;
  const SpanningTree* tree_ = nullptr;
  bool has_used_relay_ = false;
  std::vector<Stake> windows_;
  std::vector<Place> places_;
  std::vector<std::uint32_t> last_places_;  // For each port.
  std::vector<std::pair<Distance, std::uint32_t>> frontier_;
};

}  // namespace copyplan::detail

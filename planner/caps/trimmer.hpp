#pragma once

#include "problem.hpp"
#include "routing/box_index.hpp"

namespace copyplan::detail {

/// Removes the waste that cutting leaves. An element of a move is useful if the destination lacks
/// it, and has requested it or passes it on.
class Trimmer {
 public:
  /// Shrinks each move to the box around its useful elements, and drops it if it has none.
  void trim(const Problem& problem, std::vector<Move>& moves) { sweep(problem, true, moves); }
  /// Only drops the useless moves into relays, so that the readers' ranges stay joined.
  void drop_idle(const Problem& problem, std::vector<Move>& moves) { sweep(problem, false, moves); }

 private:
  struct Use {  // A box that a replica has requested, or that a move reads from it.
    ReplicaId replica;
    std::uint32_t move;  // `kNone` for a request, which counts as later than every move.
    const Box* box;
  };

  void sweep(const Problem& problem, bool shrinks, std::vector<Move>& moves);
  void index_uses(const Problem& problem, std::span<const Move> moves);
  [[nodiscard]] std::uint32_t number_of(ReplicaId id) const;
  std::optional<Box> useful_part(const State& state, const Move& move, std::uint32_t number);

  std::vector<ReplicaId> receivers_;  // Sorted.
  std::vector<Box> requested_;
  std::vector<Use> uses_;
  BoxIndex index_;
};

}  // namespace copyplan::detail

#pragma once

#include <vector>

#include "solver/cost.hpp"

namespace copyplan::detail {

/// One way to do a step: moves that are safe to run in their order, and how long they take.
struct Draft {
  /// What a move takes of the ports.
  struct Leg {
    Cost cost;
    std::uint64_t per_byte;
    std::uint32_t sender;
    std::uint32_t receiver;
  };
  /// The port that spends longest on sending, or on receiving.
  struct Busiest {
    Cost load = 0;
    std::uint32_t port = 0;
  };

  /// No order of the moves finishes earlier.
  [[nodiscard]] Cost floor() const { return std::max(sender.load, receiver.load); }

  std::vector<Move> moves;
  std::vector<Leg> legs;
  std::vector<Wait> waits;  ///< Sorted.
  Busiest sender;
  Busiest receiver;
  Index bytes = 0;
  Cost cost = 0;
  Cost finish = 0;
};

}  // namespace copyplan::detail

#pragma once

#include "problem.hpp"
#include "routing/router.hpp"
#include "solver/direct.hpp"

namespace copyplan::detail {

/// Plans a step with several destinations or with relays, as a series of direct problems. Each
/// stage fills one replica: from the first holders and, once routed, from the stages before it.
class Stages {
 public:
  Stages(DirectSolver& direct, Network& network, Router& router, HolderSets& sets,
         std::pmr::memory_resource* memory)
      : direct_(direct), network_(network), router_(router), sets_(sets), memory_(memory) {}

  /// Makes one stage of each task.
  void begin(const Problem& problem);

  /// Lets each of those stages also read what the earlier ones have received.
  void set_chained(bool is_chained) { is_chained_ = is_chained; }

  /// Makes stages that relay where they must, or under the goal of time where that costs less.
  /// Returns whether they fill any replica that needs nothing for itself. Throws `no_route`.
  /// With a tree, they use only its links, and it returns whether those are enough.
  bool route(const SpanningTree* tree);

  /// Appends the moves, and enters their replicas in the network. Returns false if the stages must
  /// be routed first. Throws `uninitialized`.
  bool solve(const Tariff& tariff, std::vector<Move>& out);

  /// Whether `solve` has steered any stage away from a busy source.
  [[nodiscard]] bool has_balanced() const { return has_balanced_; }
  /// Solves without bridging, and always from the cheapest sources.
  void solve_unbalanced(std::vector<Move>& out);

 private:
  struct Stage {
    Task task;
    std::uint32_t level = 0;
    bool may_bridge = true;
    bool is_relay = false;  // It requested nothing itself.
    bool is_leaf = false;   // No route relies on it.
  };
  struct Clock {
    Cost sent = 0;
    Cost received = 0;
  };

  void postpone_deliveries();
  void stage_deliveries();
  void add_stage(std::span<const Delivery> deliveries, bool is_only);
  void check_size(std::span<const Stage> rest, const Tariff& tariff, std::vector<Move>& out);
  Clock& clock_of(ReplicaId id);
  Cost ready_at(ReplicaId id);
  void note_load(std::span<const Move> moves);
  void charge_for_waiting(ReplicaId to, std::span<const Move> earlier);

  DirectSolver& direct_;
  Network& network_;
  Router& router_;
  HolderSets& sets_;
  std::pmr::memory_resource* memory_;

  const Problem* problem_ = nullptr;
  bool is_chained_ = false;
  bool has_balanced_ = false;
  std::vector<Stage> stages_;
  std::vector<Stake> needs_;
  std::vector<Delivery> deliveries_;
  BoxList boxes_;  // The stages' tasks point into these three.
  std::vector<Pin> pins_;
  BoxList requested_;
  std::vector<Clock> clocks_;  // For each port, after the first `noted_` moves.
  std::size_t noted_ = 0;
};

/// Throws `uninitialized` if the options say so and the survey found an element that nobody holds.
inline void check_held(const Survey& survey, const Options& options) {
  if (survey.unheld && options.uninitialized == Uninitialized::refuse) [[unlikely]] {
    throw Error(
        ErrorCode::uninitialized,
        text("no replica holds ", *survey.unheld, "; write it first, or set uninitialized to skip"),
        survey.unheld);
  }
}

}  // namespace copyplan::detail

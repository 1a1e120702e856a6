#pragma once

#include "routing/ports.hpp"
#include "routing/router.hpp"
#include "solver/direct.hpp"

namespace copyplan::detail {

/// Plans a step with several destinations or with relays, as a series of direct problems. Each
/// stage fills one replica, from the first holders and from the stages before it.
class Stages {
 public:
  Stages(DirectSolver& direct, Ports& ports, HolderSets& sets, std::pmr::memory_resource* memory)
      : direct_(direct), ports_(ports), sets_(sets), memory_(memory), router_(sets, memory) {}

  /// Decides who receives what, and in which order. `tasks` has one for each destination, by
  /// ascending replica. Throws `uninitialized` and `no_route`.
  void prepare(const State& state, std::span<const Task> tasks, const Options& options,
               bool together);

  void solve(const Tariff& tariff, std::vector<Move>& out);

 private:
  struct Stage {
    Task task;
    std::uint64_t order = 0;
    bool may_bridge = true;
    bool is_relay = false;  // It requested nothing itself.
  };

  void stage_deliveries(std::span<const Task> tasks);
  void add_stage(std::span<const Delivery> deliveries, std::span<const Task> tasks, bool is_only);
  void charge_for_waiting(ReplicaId to);
  void note_load(std::span<const Move> moves);

  DirectSolver& direct_;
  Ports& ports_;
  HolderSets& sets_;
  std::pmr::memory_resource* memory_;
  Router router_;

  const State* state_ = nullptr;
  bool together_ = false;
  std::uint64_t piece_bytes_ = kNoCap;
  std::vector<Stage> stages_;
  std::vector<Delivery> deliveries_;
  BoxList boxes_;  // The stages' tasks point into these three.
  std::vector<Pin> pins_;
  BoxList requested_;
  std::vector<Cost> ready_;  // When each replica can begin to pass on what it has received.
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

#pragma once

#include "solver/box_solver.hpp"
#include "solver/line_solver.hpp"

namespace copyplan::detail {

/// The solver for one destination and direct copies, in any number of dimensions.
class DirectSolver {
 public:
  DirectSolver(HolderSets& sets, std::pmr::memory_resource* memory)
      : survey(sets, memory), sources(sets) {}

  /// Surveys the task and prices its sources under a tariff.
  void load(const State& state, const Task& task, const Tariff& tariff) {
    rank_ = state.shape.rank();
    to_ = task.to;
    survey.take(state, task, tariff.bridging);
    sources.load(state, survey.present, task.to);
    if (tariff.per_byte == 0 && tariff.piece_bytes == kNoCap) return;
    for (const ReplicaId id : sources.linked()) {
      const Cost per_piece = sources.price(id).latency + tariff.per_copy;
      const Cost share = tariff.piece_bytes == kNoCap ? 0 : per_piece / Cost{tariff.piece_bytes};
      sources.surcharge(id, tariff.per_byte + share);
    }
  }

  /// Whether every needed element has a holder with a link to the destination.
  [[nodiscard]] bool reaches_all() const {
    bool all = true;
    if (sources.all_linked()) return all;
    survey.for_each_needed(
        [&](const Box& /*box*/, Holders held) { all &= sources.cheapest(held, 1).cost < kNever; });
    return all;
  }

  std::span<const Stretch> solve_line(const Tariff& tariff) {
    return line_.solve(survey, sources, tariff);
  }

  /// Appends the copies for the loaded task, which `reaches_all`.
  void solve(const Tariff& tariff, std::vector<Move>& out) {
    if (!survey.any_needed) return;
    if (rank_ == 2) return planar_.solve(survey.pieces(), sources, tariff, to_, out);
    if (rank_ == 3) return solid_.solve(survey.pieces(), sources, tariff, to_, out);
    for (const Stretch& stretch : solve_line(tariff)) {
      out.push_back({{stretch.begin, stretch.end}, stretch.source, to_});
    }
  }

  Survey survey;
  Sources sources;

 private:
  std::size_t rank_ = 1;
  ReplicaId to_ = 0;
  LineSolver line_;
  BoxSolver<2> planar_;
  BoxSolver<3> solid_;
};

}  // namespace copyplan::detail

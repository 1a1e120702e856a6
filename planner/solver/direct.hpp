#pragma once

#include "solver/box_solver.hpp"
#include "solver/hulls.hpp"
#include "solver/line_solver.hpp"

namespace copyplan::detail {

/// The solver for one destination and direct copies, in any number of dimensions.
class DirectSolver {
 public:
  DirectSolver(HolderSets& sets, const Senders& senders, std::pmr::memory_resource* memory)
      : survey(sets, memory), sources(sets, survey.present), senders_(senders), boxes_(memory) {}

  /// Surveys the task and prices its sources under a tariff.
  void load(const State& state, const Task& task, const Tariff& tariff) {
    to_ = task.to;
    element_bytes_ = state.shape.element_bytes();
    survey.take(state, task, tariff.bridging);
    sources.load(state, senders_, task.to);
    set_unit();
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

  // The rest is for a loaded task that needs something, and `reaches_all`.

  /// Appends the copies for boxes. Returns false, and appends none, if the task turns out to be in
  /// line: `solve_line` then finds the optimum.
  bool solve_boxes(const Tariff& tariff, std::vector<Move>& out) {
    if (survey.is_line()) return false;
    const bool wants_fewest = tariff.per_copy > 0 && tariff.bridging && !tariff.dither;
    if (!wants_fewest && boxes_.solve_at_once(survey.pieces(), sources, tariff, to_, out))
      return true;
    survey.simplify();
    set_unit();
    if (survey.is_line()) return false;
    const std::size_t first = out.size();
    boxes_.solve(survey.pieces(), sources, tariff, to_, out);
    if (wants_fewest) hulls_.improve(survey.pieces(), sources, tariff, out, first);
    return true;
  }

  std::span<const Stretch> solve_line(const Tariff& tariff) {
    return line_.solve(survey, sources, tariff);
  }

  void append(std::span<const Stretch> stretches, std::vector<Move>& out) const {
    for (const auto [begin, end, source] : stretches) {
      out.push_back({survey.box_along({begin, end}), source, to_});
    }
  }

  /// Appends the copies, whichever form the task has. It may also need nothing.
  void solve(const Tariff& tariff, std::vector<Move>& out) {
    if (survey.any_needed && !solve_boxes(tariff, out)) append(solve_line(tariff), out);
  }

  Survey survey;
  Sources sources;

 private:
  void set_unit() {
    sources.unit_bytes = element_bytes_ * (survey.is_line() ? survey.slab_size() : 1);
  }

  const Senders& senders_;
  ReplicaId to_ = 0;
  Index element_bytes_ = 1;
  LineSolver line_;
  BoxSolver boxes_;
  HullSolver hulls_;
};

}  // namespace copyplan::detail

#include "caps/trimmer.hpp"

#include <algorithm>

namespace copyplan::detail {

// A replica that receives nothing gets the number after the last.
std::uint32_t Trimmer::number_of(ReplicaId id) const {
  const auto found = std::ranges::lower_bound(receivers_, id);
  const bool receives = found != receivers_.end() && *found == id;
  return receives ? static_cast<std::uint32_t>(found - receivers_.begin())
                  : next_number(receivers_);
}

void Trimmer::index_uses(const Problem& problem, std::span<const Move> moves) {
  receivers_.clear();
  for (const Move& move : moves) receivers_.push_back(move.to);
  std::ranges::sort(receivers_);
  receivers_.erase(std::ranges::unique(receivers_).begin(), receivers_.end());

  requested_.clear();
  for (const Task& task : problem.tasks) {
    for (const Box& box : task.wanted) requested_.push_back(box);
  }
  uses_.clear();
  for (const Task& task : problem.tasks) {
    for (std::size_t i = 0; i < task.wanted.size(); ++i) {
      uses_.push_back({task.to, kNone, &requested_[uses_.size()]});
    }
  }
  for (std::uint32_t i = 0; i < moves.size(); ++i) {
    uses_.push_back({moves[i].from, i, &moves[i].box});
  }
  index_.fill(
      receivers_.size() + 1, uses_.size(),
      [&](std::uint32_t i) { return number_of(uses_[i].replica); },
      [&](std::uint32_t i) { return uses_[i].box; });
}

std::optional<Box> Trimmer::useful_part(const State& state, const Move& move,
                                        std::uint32_t number) {
  std::optional<Box> useful;
  index_.for_each_overlapping(number_of(move.to), move.box, [&](std::uint32_t i) {
    const Box used = intersection(*uses_[i].box, move.box);
    if (uses_[i].move < number || (useful && covers(*useful, used))) return;
    state.holders.visit(used, [&](const Box& cell, Holders held) {
      if (!state.sets.contains(held, move.to)) useful = hull(useful.value_or(cell), cell);
    });
  });
  return useful;
}

// Goes backwards, since what a move is needed for depends on what is left of the later ones.
void Trimmer::sweep(const Problem& problem, bool shrinks, std::vector<Move>& moves) {
  index_uses(problem, moves);
  for (std::uint32_t i = next_number(moves); i-- > 0;) {
    Move& move = moves[i];
    if (!shrinks && problem.task_of(move.to) != nullptr) continue;
    const std::optional<Box> useful = useful_part(problem.state, move, i);
    if (!useful) {
      move.box[0].end = move.box[0].begin;
    } else if (shrinks) {
      move.box = *useful;
    }
  }
  std::erase_if(moves, [](const Move& move) { return move.box.empty(); });
}

}  // namespace copyplan::detail

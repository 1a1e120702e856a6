#include "solver/hulls.hpp"

#include "cells/boxes.hpp"

namespace copyplan::detail {

// Those with the fewest sources to choose from come first. Wide sets are addresses, so their order
// must decide nothing.
void HullSolver::sort_into_lots() {
  needs_.clear();
  for (std::size_t i = 0; i < pieces_.size(); ++i) {
    if (!pieces_[i].needed) continue;
    Need& need = needs_.emplace_back(std::size_t{0}, pieces_[i].sources, i);
    sources_->sets.for_each(need.sources, [&](ReplicaId id) {
      if (sources_->price(id).exists()) ++need.choices;
    });
  }
  std::ranges::sort(needs_);
  lots_.clear();
  for (auto first = needs_.begin(); first != needs_.end();) {
    const auto last = std::find_if(
        first, needs_.end(), [&](const Need& need) { return need.sources != first->sources; });
    lots_.push_back({first->choices, first->piece, {first, last}});
    first = last;
  }
  std::ranges::sort(lots_, {},
                    [](const Lot& lot) { return std::pair(lot.choices, lot.first_piece); });
}

// The box around the pieces that the hulls so far do not fill.
std::optional<Box> HullSolver::uncovered(const Lot& lot) const {
  std::optional<Box> bounds;
  for (const Need& need : lot.needs) {
    const Box& box = pieces_[need.piece].box;
    Index covered = 0;
    for (const Move& move : hulls_) covered += shared_size(move.box, box);
    if (covered < box.size()) bounds = hull(bounds.value_or(box), box);
  }
  return bounds;
}

// Its source may give all of it, and no other hull writes any of it.
bool HullSolver::is_safe(const Move& move) const {
  const auto collides = [&](const Move& other) {
    return other.from != move.from && overlaps(other.box, move.box);
  };
  if (std::ranges::any_of(hulls_, collides)) return false;
  Index offered = 0;
  for (const Piece& piece : pieces_) {
    const Index size = shared_size(piece.box, move.box);
    if (size > 0 && sources_->sets.contains(piece.sources, move.from)) offered += size;
  }
  return offered == move.box.size();
}

// Grows a hull over the box, or else starts one, at the least cost. Returns false if none is safe.
bool HullSolver::cover(const Box& box, Holders holders, ReplicaId to) {
  std::optional<Move> best;
  std::pair<bool, Cost> best_rank;
  sources_->sets.for_each(holders, [&](ReplicaId id) {
    const Price& price = sources_->price(id);
    const auto own = std::ranges::find(hulls_, id, &Move::from);
    const bool is_new = own == hulls_.end();
    const Move grown{is_new ? box : hull(own->box, box), id, to};
    const Index added = grown.box.size() - (is_new ? 0 : own->box.size());
    const std::pair rank(is_new, price.moving(added * sources_->unit_bytes));
    if (!price.exists() || (best && rank >= best_rank) || !is_safe(grown)) return;
    best = grown;
    best_rank = rank;
  });
  if (!best) return false;
  std::erase_if(hulls_, [&](const Move& move) { return move.from == best->from; });
  hulls_.push_back(*best);
  return true;
}

void HullSolver::improve(std::span<const Piece> pieces, const Sources& sources,
                         const Tariff& tariff, std::vector<Move>& out, std::size_t first) {
  pieces_ = pieces;
  sources_ = &sources;
  sort_into_lots();
  // Each lot is held against all the pieces.
  constexpr std::size_t kMostComparisons = std::size_t{1} << 27;
  if (lots_.size() * pieces.size() > kMostComparisons) return;
  hulls_.clear();
  const std::span<const Move> moves = std::span(out).subspan(first);
  for (const Lot& lot : lots_) {
    const std::optional<Box> box = uncovered(lot);
    if (box && !cover(*box, lot.needs.front().sources, moves.front().to)) return;
    if (hulls_.size() > moves.size()) return;
  }
  const auto cost_of_all = [&](std::span<const Move> some) {
    Cost sum = 0;
    for (const Move& move : some) {
      sum += tariff.per_copy + sources.price(move.from).of(move.box.size() * sources.unit_bytes);
    }
    return sum;
  };
  if (cost_of_all(hulls_) >= cost_of_all(moves)) return;
  std::ranges::sort(hulls_, corner_precedes, &Move::box);
  out.resize(first);
  out.insert(out.end(), hulls_.begin(), hulls_.end());
}

}  // namespace copyplan::detail

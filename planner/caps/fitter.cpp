#include "caps/fitter.hpp"

#include <bit>
#include <numeric>

#include "caps/pieces.hpp"
#include "schedule_writer.hpp"
#include "solver/line_caps.hpp"

namespace copyplan::detail {
namespace {

int bit_width(Cost value) {
  const auto high = static_cast<std::uint64_t>(value >> 64);
  const auto low = static_cast<std::uint64_t>(value);
  return static_cast<int>(high != 0 ? 64 + std::bit_width(high) : std::bit_width(low));
}

}  // namespace

void CapFitter::find_touching(std::span<const Move> moves) {
  touching_.clear();
  if (moves.empty() || moves.front().box.rank() > 1) return;
  order_.resize(moves.size());
  std::iota(order_.begin(), order_.end(), 0U);
  const auto place = [&](std::uint32_t i) { return std::pair(moves[i].to, moves[i].box[0].begin); };
  if (!std::ranges::is_sorted(order_, {}, place)) std::ranges::sort(order_, {}, place);
  for (std::size_t i = 1; i < order_.size(); ++i) {
    const std::uint32_t a = order_[i - 1];
    const std::uint32_t b = order_[i];
    if (moves[a].to == moves[b].to && moves[a].box[0].end == moves[b].box[0].begin) {
      touching_.emplace_back(std::max(a, b), std::min(a, b));
    }
  }
  if (!std::ranges::is_sorted(touching_)) std::ranges::sort(touching_);
}

void CapFitter::assign_rounds(std::span<const Move> moves, const Options& options,
                              std::vector<std::uint32_t>& rounds) {
  find_touching(moves);
  rounds.clear();
  std::uint32_t round = 0;
  std::size_t first = 0;
  std::uint64_t ranges = 0;
  auto pair = touching_.begin();
  for (std::size_t i = 0; i < moves.size(); ++i) {
    ++ranges;
    for (; pair != touching_.end() && pair->first == i; ++pair) ranges -= pair->second >= first;
    if (i - first >= options.max_copies || ranges > options.max_ranges) {
      ++round, first = i, ranges = 1;
    }
    rounds.push_back(round);
  }
}

CapFitter::Tally CapFitter::tally(std::span<const Move> moves) {
  const Index element_bytes = state_->shape.element_bytes();
  Tally sum;
  for (const Move& move : moves) {
    const Index pieces = Tiling(move.box, options_->max_copy_bytes / element_bytes).count();
    const Price price = price_of(*state_, move.from, move.to);
    sum.copies += pieces;
    sum.bytes += Cost{move.box.size()} * element_bytes;
    sum.cost += price.latency * std::min(pieces, kMaxCopies) +
                price.moving(move.box.size() * element_bytes);
    sum.cost = std::min(sum.cost, kNever);
  }
  find_touching(moves);
  sum.ranges = state_->shape.rank() == 1 ? Cost{moves.size() - touching_.size()} : sum.copies;
  return sum;
}

bool CapFitter::fits(const Tally& tally) const {
  return options_->overflow == Overflow::rounds ||
         (tally.copies <= options_->max_copies && tally.ranges <= options_->max_ranges);
}

bool CapFitter::is_better(const Tally& a, const Tally& b) const {
  const auto rank = [&](const Tally& tally) {
    const Goal goal = options_->goal;
    const Cost first = goal == Goal::bytes ? tally.bytes : goal == Goal::copies ? tally.copies : 0;
    return std::tuple(!fits(tally), first, tally.cost);
  };
  return rank(a) < rank(b);
}

// Keeps the result if it is the best so far.
CapFitter::Tally CapFitter::try_tariff(const Tariff& tariff) {
  trial_.clear();
  (*attempt_)(tariff, trial_);
  const Tally found = tally(trial_);
  least_.copies = std::min(least_.copies, found.copies);
  least_.ranges = std::min(least_.ranges, found.ranges);
  if (is_better(found, best_tally_)) {
    best_tally_ = found;
    *best_ = trial_;
  }
  return found;
}

Tariff CapFitter::penalty_tariff(Direction direction, Cost penalty) const {
  return {.bridging = true,
          .per_copy = direction.copies ? penalty : 0,
          .per_range = direction.ranges ? penalty : 0,
          .piece_bytes = options_->max_copy_bytes};
}

// The highest penalty fits. Bisects for the lowest that does: first its magnitude, then its digits.
void CapFitter::relax(Direction direction) {
  constexpr int kSteps = 20;
  Cost low = kNanosecond;
  Cost high = highest_penalty(*options_);
  // Under the goal of fewest bytes, a byte outweighs any latency and the penalty any gap.
  const Cost per_byte = std::min(Cost{1} << 54, high / Cost{state_->shape.bytes()});
  for (int step = 0; step < kSteps; ++step) {
    const int spread = bit_width(high) - bit_width(low);
    const Cost penalty = spread > 1 ? low << (spread / 2) : (low + high) / 2;
    Tariff tariff = penalty_tariff(direction, penalty);
    tariff.dither = true;
    tariff.per_byte = options_->goal == Goal::bytes ? static_cast<std::uint64_t>(per_byte) : 0;
    const Tally found = try_tariff(tariff);
    (fits(found) ? high : low) = penalty;
    const auto is_spent = [](Cost count, std::uint64_t cap) { return count >= cap - cap / 128; };
    if (fits(found) && (is_spent(found.copies, options_->max_copies) ||
                        is_spent(found.ranges, options_->max_ranges))) {
      return;
    }
  }
}

// Which schedules are tried here does not depend on the caps, so a retry with a least value that
// the error gives finds the schedule that gave it.
void CapFitter::squeeze() {
  constexpr std::array<Direction, 3> kDirections{{{true, false}, {false, true}, {true, true}}};
  bool any_fits = false;
  for (const Direction direction :
       std::span(kDirections).first(state_->shape.rank() == 1 ? 3 : 1)) {
    if (any_fits && direction.copies) break;
    const Tally found = try_tariff(penalty_tariff(direction, highest_penalty(*options_)));
    if (!fits(found)) continue;
    any_fits = true;
    if (options_->goal != Goal::copies) relax(direction);
    if (options_->max_ranges == kNoCap) break;
  }
  if (!any_fits) {
    const auto narrow = [](Cost count) {
      return static_cast<std::uint64_t>(std::min(count, Cost{kNoCap}));
    };
    throw cap_error(*options_, narrow(least_.copies), narrow(least_.ranges));
  }
}

void CapFitter::fit(const State& state, const Options& options, const Attempt& attempt,
                    std::vector<Move>& moves) {
  state_ = &state;
  options_ = &options;
  attempt_ = &attempt;
  best_ = &moves;
  least_ = best_tally_ = tally(moves);
  const bool must_cut = best_tally_.copies > moves.size();
  if (must_cut && options.goal != Goal::bytes) {
    // A long bridge may cost more pieces than it saves.
    Tariff tariff = goal_tariff(options);
    tariff.piece_bytes = options.max_copy_bytes;
    try_tariff(tariff);
    try_tariff({});
  }
  if (!fits(best_tally_)) squeeze();
  if (best_tally_.copies > kMaxCopies) ScheduleWriter::refuse_copy_count();
  if (best_tally_.copies == moves.size()) return;
  trial_ = moves;
  moves.clear();
  for (const Move& move : trial_) {
    Tiling(move.box, options.max_copy_bytes / state.shape.element_bytes()).cut(move, moves);
  }
}

}  // namespace copyplan::detail

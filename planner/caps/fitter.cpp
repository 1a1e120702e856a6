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
  const Index element_bytes = problem_->state.shape.element_bytes();
  Tally sum;
  for (const Move& move : moves) {
    const Index pieces = Tiling(move.box, options_->max_copy_bytes / element_bytes).count();
    const Price price = price_of(problem_->state, move.from, move.to);
    sum.copies += pieces;
    sum.bytes += Cost{move.box.size()} * element_bytes;
    sum.cost += price.latency * std::min(pieces, kMaxCopies) +
                price.moving(move.box.size() * element_bytes);
    sum.cost = std::min(sum.cost, kNever);
  }
  find_touching(moves);
  sum.ranges =
      problem_->state.shape.rank() == 1 ? Cost{moves.size() - touching_.size()} : sum.copies;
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
    return std::pair(first, tally.cost);
  };
  return rank(a) < rank(b);
}

// Leaves the moves as they were in `uncut_`.
void CapFitter::cut(std::vector<Move>& moves) {
  const Index max_elements = options_->max_copy_bytes / problem_->state.shape.element_bytes();
  uncut_ = moves;
  moves.clear();
  for (const Move& move : uncut_) Tiling(move.box, max_elements).cut(move, moves);
}

// Cuts and trims the moves, unless they have no chance to fit, and notes their counts.
CapFitter::Tally CapFitter::shape(std::vector<Move>& moves, bool may_waste) {
  constexpr Cost kMostWorthTrimming = 1 << 20;
  Tally found = tally(moves);
  const auto note = [&] {
    least_.copies = std::min(least_.copies, found.copies);
    least_.ranges = std::min(least_.ranges, found.ranges);
  };
  if (fits(found) || (may_waste && found.copies <= kMostWorthTrimming)) {
    if (found.copies > kMaxCopies) ScheduleWriter::refuse_copy_count();
    if (found.copies > moves.size()) cut(moves);
    if (may_waste) {
      uncut_ = moves;
      trimmer_.trim(*problem_, moves);
      found = tally(moves);
    }
    // In one dimension, what was trimmed away may have joined ranges.
    if (may_waste && !fits(found) && problem_->state.shape.rank() == 1 &&
        options_->max_ranges != kNoCap) {
      note();
      moves = uncut_;
      trimmer_.drop_idle(*problem_, moves);
      found = tally(moves);
    }
  }
  note();
  return found;
}

// Keeps the trial if it fits, and is the best so far.
CapFitter::Tally CapFitter::judge_trial(bool bridges) {
  const Tally found = shape(trial_, bridges && options_->max_copy_bytes != kNoCap);
  if (fits(found) && (!best_tally_ || is_better(found, *best_tally_))) {
    best_tally_ = found;
    *best_ = trial_;
  }
  return found;
}

CapFitter::Tally CapFitter::try_tariff(const Tariff& tariff) {
  trial_.clear();
  (*attempt_)(tariff, trial_);
  return judge_trial(tariff.bridging);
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
  const Cost per_byte = std::min(Cost{1} << 54, high / Cost{problem_->state.shape.bytes()});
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
       std::span(kDirections).first(problem_->state.shape.rank() == 1 ? 3 : 1)) {
    if (any_fits && direction.copies) break;
    const Tally found = try_tariff(penalty_tariff(direction, highest_penalty(*options_)));
    if (!fits(found)) continue;
    any_fits = true;
    if (options_->goal != Goal::copies) relax(direction);
    if (options_->max_ranges == kNoCap) break;
  }
}

void CapFitter::begin(const Problem& problem) {
  problem_ = &problem;
  options_ = &problem.options;
  least_ = {kNoCap, kNoCap};
}

void CapFitter::refuse() const {
  throw cap_error(*options_, static_cast<std::uint64_t>(least_.copies),
                  static_cast<std::uint64_t>(least_.ranges));
}

bool CapFitter::admit(std::vector<Move>& moves, bool may_waste) {
  const bool is_free = !may_waste && options_->max_copy_bytes == kNoCap &&
                       moves.size() <= std::min(options_->max_copies, options_->max_ranges);
  return is_free || fits(shape(moves, may_waste));
}

bool CapFitter::fit(const Attempt& attempt, std::vector<Move>& moves) {
  if (options_->max_copy_bytes == kNoCap && admit(moves, false)) return true;
  attempt_ = &attempt;
  best_ = &moves;
  best_tally_.reset();
  const Tariff goal = goal_tariff(*options_);
  const Cost pieces = tally(moves).copies;
  first_ = moves;
  bool is_worth_cutting = true;
  if (goal.bridging && pieces > moves.size()) {
    // A long bridge may cost more pieces than it saves, and very many more than are worth cutting.
    Tariff by_piece = goal;
    by_piece.piece_bytes = options_->max_copy_bytes;
    try_tariff(by_piece);
    is_worth_cutting = pieces <= 4 * try_tariff({}).copies;
  }
  if (is_worth_cutting) {
    trial_ = first_;
    judge_trial(goal.bridging);
  }
  if (!best_tally_) squeeze();
  return best_tally_.has_value();
}

}  // namespace copyplan::detail

#include "routing/joint.hpp"

#include "cells/boxes.hpp"

namespace copyplan::detail {
namespace {

// Copies and waits cost a real backend more than the model says, so a schedule with more of them
// must finish earlier by this much.
Cost margin_of(Cost finish) { return finish / 20; }

}  // namespace

void JointPlanner::begin(const Problem& problem) {
  problem_ = &problem;
  best_ = nullptr;
  has_relays_ = false;
  direct_finish_ = kNever;
  network_.begin(problem.state, problem.senders);
  fitter_.begin(problem);
  stages_.begin(problem);
}

Draft& JointPlanner::conclude() {
  if (best_ == nullptr) fitter_.refuse();
  return *best_;
}

// A draft replaces the best so far if it finishes before this, unless the goal decides. A direct
// one needs no margin, and no margin reaches past a direct one, so the result is never later than
// that.
Cost JointPlanner::deadline(const Draft& draft, Kind kind) const {
  if (best_ == nullptr) return kNever;
  const std::size_t copies = draft.moves.size();
  const std::size_t best_copies = best_->moves.size();
  if (problem_->options.goal == Goal::copies && copies != best_copies) {
    return copies < best_copies ? kNever : 0;
  }
  if (problem_->options.goal == Goal::bytes && draft.bytes != best_->bytes) {
    return draft.bytes < best_->bytes ? kNever : 0;
  }
  const Cost finish = best_->finish;
  const bool has_fewer_waits = kind == Kind::flat && !best_->waits.empty();
  if (copies < best_copies || (copies == best_copies && has_fewer_waits)) {
    return std::min(finish + margin_of(finish), std::max(direct_finish_, finish)) + 1;
  }
  return kind == Kind::passing_on ? finish - margin_of(finish) : finish;
}

// Orders a draft that fits the caps, and returns whether it is now the best.
bool JointPlanner::consider(Draft& draft, Kind kind) {
  sequencer_.weigh(draft);
  const Cost due = deadline(draft, kind);
  draft.finish = draft.floor();
  if (draft.finish < due) {
    if (kind != Kind::flat) sequencer_.find_waits(draft);
    sequencer_.time(draft);
    sequencer_.reorder(draft);
  }
  if (kind != Kind::passing_on) direct_finish_ = std::min(direct_finish_, draft.finish);
  if (draft.finish >= due) return false;
  best_ = &draft;
  return true;
}

// The same for moves that bridge nothing, and that have not been cut or held against the caps.
bool JointPlanner::try_moves(Draft& draft, Kind kind) {
  return fitter_.admit(draft.moves, false) && consider(draft, kind);
}

// The stages as they stand, under the goal and with whatever bridges the caps need.
void JointPlanner::try_fitted(Kind kind) {
  Draft& draft = spare();
  const auto attempt = [this](const Tariff& tariff, std::vector<Move>& moves) {
    stages_.solve(tariff, moves);
  };
  draft.moves.clear();
  attempt(CapFitter::goal_tariff(problem_->options), draft.moves);
  if (fitter_.fit(attempt, draft.moves)) consider(draft, kind);
}

// Fills the readers one after another, each also from those before it.
void JointPlanner::try_chained() {
  stages_.set_chained(true);
  try_fitted(Kind::passing_on);
  stages_.set_chained(false);
}

// The merged draft goes first: where it wins by far, the plain one need not even be ordered.
void JointPlanner::try_direct() {
  if (merger_.merge(plain_.moves, spare().moves)) try_moves(spare(), Kind::passing_on);
  if (merger_.is_ragged()) try_chained();
  try_moves(plain_, Kind::flat);
  if (!stages_.has_balanced()) return;
  // Balancing sees one reader at a time, and may take a source that a later one needs more.
  spare().moves.clear();
  stages_.solve_unbalanced(spare().moves);
  try_moves(spare(), Kind::flat);
}

// Relays around slow links, where the slowest link that is used looks worth it.
void JointPlanner::try_shortcuts() {
  constexpr std::size_t kMaxReaders = 64;  // Routing takes the cube of their number.
  if (problem_->tasks.size() > kMaxReaders) return;
  const Move slowest = std::ranges::max(plain_.moves, {}, [&](const Move& move) {
    return network_.price(move.from, move.to).per_byte;
  });
  if (!router_.relays_may_pay(*problem_, slowest.box, {&slowest.from, 1}, slowest.to)) return;
  if (!stages_.route(nullptr)) return;
  spare().moves.clear();
  stages_.solve({}, spare().moves);
  if (!try_moves(spare(), Kind::passing_on)) return;
  plain_.moves = best_->moves;
  has_relays_ = true;
}

void JointPlanner::try_tree() {
  tree_.grow(plain_.moves);
  if (stages_.route(&tree_)) try_fitted(Kind::passing_on);
}

// How many elements of a copy of the best draft also go to others who could help with it.
Index JointPlanner::shared_elements(std::size_t copy, Help help) const {
  const Move& move = best_->moves[copy];
  const Index all = move.box.size();
  Index shared = 0;
  for (const Move& other : best_->moves) {
    const Index size = other.to == move.to ? 0 : shared_size(move.box, other.box);
    if (size == 0) continue;
    const Price price = network_.price(other.to, move.to);
    const bool is_rival = price.exists() && other.to != move.from && other.from != move.to;
    if (help != Help::any && !is_rival) continue;
    if (help == Help::faster_link && price.per_byte >= best_->legs[copy].per_byte) continue;
    shared += size;
    if (shared >= all) return all;
  }
  return shared;
}

// Whether the busiest sender or receiver spends an eighth of its time on bytes that others could
// pass on. It looks at a few of that port's copies, at even steps through its time.
bool JointPlanner::could_be_relieved(bool is_sender) const {
  constexpr Cost kSamples = 8;
  const Draft& draft = *best_;
  const Draft::Busiest busiest = is_sender ? draft.sender : draft.receiver;
  const Cost due = draft.finish - margin_of(draft.finish);
  Help help = Help::any;
  if (draft.sender.load >= due) help = Help::other_sender;
  if (draft.receiver.load >= due) help = Help::faster_link;
  if (is_sender && help == Help::faster_link) return false;
  const Cost step = busiest.load / kSamples + 1;
  Cost passed = step / 2;
  Cost shared_percent = 0;  // Summed over the samples.
  for (std::size_t i = 0; i < draft.moves.size() && shared_percent < 100; ++i) {
    const Draft::Leg& leg = draft.legs[i];
    if ((is_sender ? leg.sender : leg.receiver) != busiest.port) continue;
    passed += leg.cost;
    if (passed < step) continue;
    const Index elements = shared_elements(i, help);
    const Cost time = Cost{elements} * problem_->state.shape.element_bytes() * leg.per_byte;
    shared_percent += passed / step * (time / (leg.cost / 100 + 1));
    passed %= step;
  }
  return shared_percent >= 100;
}

// Tries whole chunks, then pieces down to the size that should be best, and on while that gains.
void JointPlanner::try_spread() {
  if (!could_be_relieved(false) && !could_be_relieved(true)) return;
  if (!spreader_.load(plain_.moves)) return;
  const Index best_piece = spreader_.best_piece();
  const Options& options = problem_->options;
  const Cost most_copies = options.overflow == Overflow::refuse ? options.max_copies : kNoCap;
  // Time in which the busiest receiver waits shrinks with the pieces, and seldom much faster.
  Cost expected_wait = 0;
  Index piece = spreader_.largest_chunk();
  while (true) {
    Draft& draft = spare();
    const Cost due = best_->finish - margin_of(best_->finish);
    const bool has_gained = spreader_.spread(piece, due, expected_wait, draft.moves) &&
                            fitter_.admit(draft.moves, has_relays_) &&
                            consider(draft, Kind::passing_on);
    if (piece == 1 || (piece <= best_piece && !has_gained)) return;
    const bool is_cut = piece < spreader_.largest_chunk();
    if (is_cut && spreader_.longest_sending() >= due) return;
    expected_wait = has_gained ? (draft.finish - draft.receiver.load) / 4 * 3 : expected_wait;
    do {
      piece = (piece + 1) / 2;
      expected_wait /= 2;
    } while (piece / 4 > best_piece && spreader_.copies_with(piece / 2) <= most_copies);
    if (spreader_.copies_with(piece) > most_copies) return;
  }
}

Draft& JointPlanner::plan_together(const Problem& problem) {
  begin(problem);
  plain_.moves.clear();
  has_relays_ = !stages_.solve({}, plain_.moves);
  const Goal goal = problem.options.goal;
  if (has_relays_) {
    stages_.route(nullptr);
    plain_.moves.clear();
    stages_.solve({}, plain_.moves);
    try_moves(plain_, Kind::passing_on);
  } else {
    try_direct();
  }
  if (plain_.moves.empty()) return conclude();
  const bool plain_fits = best_ != nullptr;
  if (!plain_fits || goal != Goal::bytes) try_fitted(has_relays_ ? Kind::passing_on : Kind::direct);
  const bool wants_fewer = best_ == nullptr || goal == Goal::copies;
  if (wants_fewer && !has_relays_) try_chained();
  if (goal == Goal::time && !has_relays_) try_shortcuts();
  if (plain_fits && goal != Goal::copies) try_spread();
  if (best_ == nullptr && problem.tasks.size() > 1) try_tree();
  return conclude();
}

Draft& JointPlanner::plan_relayed(const Problem& problem) {
  begin(problem);
  stages_.route(nullptr);
  try_fitted(Kind::passing_on);
  return conclude();
}

Draft* JointPlanner::plan_shortcut(const Problem& problem) {
  begin(problem);
  plain_.moves.clear();
  stages_.solve(CapFitter::goal_tariff(problem.options), plain_.moves);
  if (!stages_.route(nullptr)) return nullptr;
  try_fitted(Kind::passing_on);
  const bool is_cheaper =
      best_ != nullptr && fitter_.cost(best_->moves) < fitter_.cost(plain_.moves);
  return is_cheaper ? best_ : nullptr;
}

}  // namespace copyplan::detail

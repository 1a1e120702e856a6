#include "solver/line_caps.hpp"

namespace copyplan::detail {
namespace {

// The exact search is promised up to 10^7 steps. The margin covers segments that a caller would
// count as one.
constexpr Cost kSearchSteps = 12'500'000;

}  // namespace

Error cap_error(const Options& options, std::uint64_t least_copies, std::uint64_t least_ranges) {
  const auto cap = [](const char* name, std::uint64_t value) {
    return value == kNoCap ? std::string() : text(name, ' ', value);
  };
  const bool both = options.max_copies != kNoCap && options.max_ranges != kNoCap;
  Error error(ErrorCode::cap_exceeded,
              text("no schedule fits ", cap("max_copies", options.max_copies), both ? " and " : "",
                   cap("max_ranges", options.max_ranges), ": the least that would do alone is ",
                   "max_copies ", least_copies, " or max_ranges ", least_ranges,
                   "; raise the cap or set overflow to rounds"));
  error.least_copies = least_copies;
  error.least_ranges = least_ranges;
  return error;
}

std::size_t CappedLine::count(const Stretches& stretches, Count what) {
  return what == Count::copies ? stretches.size() : count_ranges(stretches);
}

CappedLine::Score CappedLine::score(const Stretch& stretch, Goal goal) const {
  const Scorer scorer(goal);
  const Price& price = sources_->price(stretch.source);
  return scorer.copy_penalty + Scorer::opening(price) +
         scorer.moving(price, (stretch.end - stretch.begin) * sources_->unit_bytes);
}

CappedLine::Score CappedLine::score(const Stretches& stretches, Goal goal) const {
  Score sum;
  for (const Stretch& stretch : stretches) sum = sum + score(stretch, goal);
  return sum;
}

CappedLine::Score CappedLine::penalised(Goal goal, Count what, Score penalty, Stretches& out) {
  Scorer scorer(goal);
  Score& charged = what == Count::copies ? scorer.copy_penalty : scorer.range_penalty;
  charged = charged + penalty;
  return path_.find(segments_, *sources_, scorer, out);
}

std::size_t CappedLine::fewest(Goal goal, Count what, Stretches& out) {
  constexpr Score kAboveAllRanks{Cost{1} << (64 + Scorer::kRankBits), 0};
  penalised(goal, what, kAboveAllRanks, out);
  return count(out, what);
}

bool CappedLine::searchable(Limits limits) const {
  Cost offers = 0;
  for (const Segment& segment : segments_) {
    const Cost before = offers;
    sources_->sets.for_each(segment.sources,
                            [&](ReplicaId id) { offers += sources_->price(id).exists(); });
    offers += offers == before;
  }
  return offers * std::max<Cost>(limits.copies, 1) * std::max<Cost>(limits.ranges, 1) <=
         kSearchSteps;
}

// Leaves in `best_` the best path that begins as `over_` and ends as `best_` within the cap. Where
// many choices tie, as equal gaps do, a penalty takes all of them or none; this takes some.
void CappedLine::splice(Goal goal, Count what, std::size_t cap) {
  const auto starts = [&](const Stretches& list, std::size_t i) -> std::size_t {
    return what == Count::copies || i == 0 || list[i - 1].end != list[i].begin;
  };
  Score head;
  Score tail = score(best_, goal);
  Score least = tail;
  std::size_t head_count = 0;
  std::size_t tail_count = count(best_, what);
  std::size_t cut_over = 0;
  std::size_t cut_best = 0;
  Stretch seam = best_.front();
  for (std::size_t i = 1, j = 0; i < over_.size(); ++i) {
    head = head + score(over_[i - 1], goal);
    head_count += starts(over_, i - 1);
    for (; j < best_.size() && best_[j].end <= over_[i].begin; ++j) {
      tail = tail - score(best_[j], goal);
      tail_count -= starts(best_, j);
    }
    if (j == best_.size()) break;
    const Stretch rest{std::max(over_[i].begin, best_[j].begin), best_[j].end, best_[j].source};
    const bool touches = what == Count::ranges && over_[i - 1].end == rest.begin;
    const Score total = head + tail - score(best_[j], goal) + score(rest, goal);
    if (head_count + tail_count - starts(best_, j) + !touches <= cap && total < least) {
      least = total;
      cut_over = i;
      cut_best = j;
      seam = rest;
    }
  }
  over_.resize(cut_over);
  if (cut_over > 0 && over_.back().end == seam.begin && over_.back().source == seam.source) {
    over_.back().end = seam.end;
  } else {
    over_.push_back(seam);
  }
  over_.insert(over_.end(), best_.begin() + static_cast<std::ptrdiff_t>(cut_best) + 1, best_.end());
  best_ = over_;
}

// Leaves its path in `best_`, and returns whether that is optimal; nothing if no path fits.
std::optional<bool> CappedLine::under_one_cap(Goal goal, Count what, std::size_t cap) {
  penalised(goal, what, {}, over_);
  if (count(over_, what) <= cap) {
    best_ = over_;
    return true;
  }
  if (fewest(goal, what, best_) > cap) return std::nullopt;

  // Each penalty is the one at which the two paths tie. It finds a path between them, or shows
  // that they are neighbours on the lower convex hull of score against count.
  for (std::size_t low = count(best_, what); low < cap; low = count(best_, what)) {
    const std::size_t high = count(over_, what);
    const Score rise = score(best_, goal) - score(over_, goal);
    const Score penalty{rise.rank / Cost{high - low}, rise.cost / Cost{high - low}};
    const Score least = penalised(goal, what, penalty, trial_);
    if (const std::size_t found = count(trial_, what); low < found && found < high) {
      (found <= cap ? best_ : over_) = trial_;
      continue;
    }
    splice(goal, what, cap);
    const Score charge{penalty.rank * Cost{cap}, penalty.cost * Cost{cap}};
    const Score excess = score(best_, goal) + charge - least;  // Over a bound on all that fit.
    if (excess < Score{0, kNanosecond / 16}) return true;
    const Limits limits = what == Count::copies ? Limits{cap, 0} : Limits{0, cap};
    if (!searchable(limits)) return false;
    path_.find<true>(segments_, *sources_, Scorer(goal), best_, limits);
    return true;
  }
  return true;
}

// Fixes what is written by the cap on ranges, then fits the copies within that.
bool CappedLine::under_both_caps_roughly(Goal goal, Limits limits) {
  const std::span<const Segment> all = segments_;
  for (const Goal shaping : {goal, Goal::copies}) {
    under_one_cap(shaping, Count::ranges, limits.ranges);
    pinned_.clear();
    auto stretch = best_.begin();
    for (Segment segment : all) {
      while (stretch != best_.end() && stretch->end <= segment.begin) ++stretch;
      segment.needed = true;
      if (stretch != best_.end() && stretch->begin <= segment.begin) pinned_.push_back(segment);
    }
    segments_ = pinned_;
    const bool fits = under_one_cap(goal, Count::copies, limits.copies).has_value();
    segments_ = all;
    if (fits) return true;
  }
  return false;
}

void CappedLine::refuse(const Options& options) {
  const std::size_t least_copies = fewest(Goal::time, Count::copies, trial_);
  throw cap_error(options, least_copies, fewest(Goal::time, Count::ranges, trial_));
}

CappedLine::Result CappedLine::solve(std::span<const Segment> segments, const Sources& sources,
                                     const Options& options) {
  segments_ = segments;
  sources_ = &sources;
  const bool binding = options.overflow == Overflow::refuse;
  const Limits caps{binding ? options.max_copies : kNoCap, binding ? options.max_ranges : kNoCap};

  // The best under one cap is the best under both, if it happens to keep the other.
  std::optional<bool> optimal = under_one_cap(options.goal, Count::copies, caps.copies);
  if (!optimal) refuse(options);
  if (count_ranges(best_) <= caps.ranges) return {best_, *optimal};
  optimal = under_one_cap(options.goal, Count::ranges, caps.ranges);
  if (!optimal) refuse(options);
  if (best_.size() <= caps.copies) return {best_, *optimal};

  const bool exact = searchable(caps);
  const bool fits = exact ? path_.find<true>(segments, sources, Scorer(options.goal), best_, caps) <
                                Scorer::kNever
                          : under_both_caps_roughly(options.goal, caps);
  if (!fits) refuse(options);
  return {best_, exact};
}

}  // namespace copyplan::detail

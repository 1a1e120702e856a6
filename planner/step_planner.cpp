#include "step_planner.hpp"

#include "common/prefetch.hpp"
#include "state/disjoint.hpp"

namespace copyplan::detail {
namespace {

// Grows geometrically, so that a schedule which is reused soon stops allocating.
template <class List>
void make_room(List& list, std::size_t size) {
  if (size > list.capacity()) [[unlikely]] {
    list.reserve(std::max(size, list.capacity() + list.capacity() / 2));
  }
}

}  // namespace

void StepPlanner::begin(const State& state, const Options& options) {
  state_ = &state;
  options_ = &options;
  sets_.reset(state.sets.is_wide());
  if (options.max_copies == 0) invalid("max_copies must be at least 1");
  if (options.max_ranges == 0) invalid("max_ranges must be at least 1");
  if (options.max_copy_bytes < state.shape.element_bytes()) {
    invalid("max_copy_bytes is ", options.max_copy_bytes, ", less than one element of ",
            state.shape.element_bytes(), " bytes");
  }
  ranges_.clear();
  moves_.clear();
  keep_.clear();
  options.keep.for_each([&](const Box& box) {
    if (state.admit_to_array(box)) keep_.push_back(box);
  });
  if (keep_.size() > 1) make_disjoint(keep_, memory_);
}

Task StepPlanner::task_for(ReplicaId to, std::span<const Box> wanted) const {
  return {.to = to, .wanted = wanted, .overfetch = options_->overfetch, .keep = keep_};
}

Task StepPlanner::eviction_task(const Request& request) {
  const Box& window = state_->slot(request.to).layout.window();
  if (request.to == request.replica) {
    invalid("cannot evict ", state_->describe(request.to), " to itself");
  }
  const Holders alone = sets_.only(request.replica);
  wanted_.clear();
  for (const Box& box : ranges_) {
    state_->holders.visit(box, [&](const Box& cell, Holders held) {
      if (held == alone) wanted_.push_back(cell);
    });
  }
  for (Box box : wanted_) {
    if (covers(window, box)) continue;
    for (std::size_t axis = 0; overlaps(box, window); ++axis) {
      if (box[axis].begin < window[axis].begin) {
        box[axis].end = window[axis].begin;
      } else if (box[axis].end > window[axis].end) {
        box[axis].begin = window[axis].end;
      }
    }
    throw Error(ErrorCode::no_route,
                text("only ", state_->describe(request.replica), " holds ", box,
                     ", which lies outside the window of ", state_->describe(request.to),
                     ": evict it to a replica that covers it"),
                box);
  }
  return task_for(request.to, wanted_);
}

void StepPlanner::plan(const State& state, const Request& request, const Options& options,
                       Schedule& out) {
  begin(state, options);
  state.for_each_in_window(request.replica, request.ranges,
                           [&](const Box& box) { ranges_.push_back(box); });
  if (ranges_.size() > 1) make_disjoint(ranges_, memory_);
  make_room(ScheduleAccess::effect(out).ranges, ranges_.size());

  bool fills_ranges = false;
  if (request.op == Operation::overwrite || request.op == Operation::discard) {
    write_stretches({}, request.replica, true, out);
  } else {
    const bool evicts = request.op == Operation::evict;
    const Task task = evicts ? eviction_task(request) : task_for(request.replica, ranges_);
    const bool is_direct = plan_direct(task, out);
    const bool all_held = !direct_.survey.unheld;
    if (!is_direct) plan_stages({&task, 1}, false, out);
    // Committing then changes the few ranges and not the many copies.
    fills_ranges = !evicts && !options.overfetch &&
                   (request.op == Operation::write ||
                    (is_direct && all_held && ranges_.size() <= 2 * out.size()));
  }
  write_effect(request.op, request.replica, fills_ranges, out);
}

void StepPlanner::plan_together(const State& state, std::span<const Request> reads,
                                const Options& options, Schedule& out) {
  begin(state, options);
  reads_.clear();
  for (const Request& read : reads) {
    if (read.op != Operation::read) invalid("only reads can be planned together");
    reads_.push_back(&read);
  }
  std::ranges::sort(reads_, {}, [](const Request* read) { return std::pair(read->replica, read); });
  wanted_.clear();
  tasks_.clear();
  task_ends_.clear();
  for (std::size_t i = 0; i < reads_.size(); ++i) {
    const ReplicaId replica = reads_[i]->replica;
    state.for_each_in_window(replica, reads_[i]->ranges,
                             [&](const Box& box) { ranges_.push_back(box); });
    if (i + 1 < reads_.size() && reads_[i + 1]->replica == replica) continue;
    make_disjoint(ranges_, memory_);
    wanted_.insert(wanted_.end(), ranges_.begin(), ranges_.end());
    ranges_.clear();
    tasks_.push_back(task_for(replica, {}));
    task_ends_.push_back(wanted_.size());
  }
  for (std::size_t i = 0, first = 0; i < tasks_.size(); first = task_ends_[i++]) {
    tasks_[i].wanted = std::span(wanted_).subspan(first, task_ends_[i] - first);
  }
  if (tasks_.size() != 1 || !plan_direct(tasks_.front(), out)) plan_stages(tasks_, true, out);
  write_effect(Operation::read, 0, false, out);
}

// False if the task needs a relay.
bool StepPlanner::plan_direct(const Task& task, Schedule& out) {
  const Tariff tariff = CapFitter::goal_tariff(*options_);
  direct_.load(*state_, task, tariff);
  check_held(direct_.survey, *options_);
  if (!direct_.survey.any_needed) {
    write_stretches({}, task.to, true, out);
  } else if (!direct_.reaches_all()) {
    return false;
  } else if (state_->shape.rank() == 1 && options_->max_copy_bytes == kNoCap) {
    plan_line(task, out);
  } else {
    direct_.solve(tariff, moves_);
    // One copy of just what is missing, at a price that no source beats, cannot be improved.
    const bool unbeatable = moves_.size() == 1 && !tariff.bridging &&
                            direct_.sources.price(moves_[0].from) == direct_.sources.floor();
    if (needs_fitting()) {
      const auto attempt = [this, &task](const Tariff& other, std::vector<Move>& moves) {
        direct_.load(*state_, task, other);
        direct_.solve(other, moves);
      };
      fitter_.fit(*state_, *options_, attempt, moves_);
    }
    write_moves(false, unbeatable && moves_.size() == 1, out);
  }
  return true;
}

// The exact case.
void StepPlanner::plan_line(const Task& task, Schedule& out) {
  const Options& options = *options_;
  const bool is_forced = options.goal == Goal::bytes && direct_.sources.linked().size() == 1;
  if (is_forced && direct_.survey.segments().size() <=
                       std::min({options.max_copies, options.max_ranges, kMaxCopies})) {
    return write_list(task.to, out);
  }
  const auto fits = [&](std::span<const Stretch> found) {
    return found.size() <= options.max_copies &&
           (found.size() <= options.max_ranges || count_ranges(found) <= options.max_ranges);
  };
  CappedLine::Result result{{}, true};
  if (options.goal != Goal::copies) {
    result.stretches = direct_.solve_line(CapFitter::goal_tariff(options));
    if (fits(result.stretches)) [[likely]] {
      return write_stretches(result.stretches, task.to, true, out);
    }
  }
  if (options.goal == Goal::copies || options.overflow == Overflow::refuse) {
    if (options.goal == Goal::bytes) direct_.load(*state_, task, {.bridging = true});
    result = capped_line_.solve(direct_.survey.segments(), direct_.sources, options);
  }
  if (fits(result.stretches))
    return write_stretches(result.stretches, task.to, result.optimal, out);
  for (const Stretch& stretch : result.stretches) {
    moves_.push_back({{stretch.begin, stretch.end}, stretch.source, task.to});
  }
  write_moves(false, true, out);
}

void StepPlanner::plan_stages(std::span<const Task> tasks, bool together, Schedule& out) {
  stages_.prepare(*state_, tasks, *options_, together);
  stages_.solve(CapFitter::goal_tariff(*options_), moves_);
  if (needs_fitting()) {
    const auto attempt = [this](const Tariff& tariff, std::vector<Move>& moves) {
      stages_.solve(tariff, moves);
    };
    fitter_.fit(*state_, *options_, attempt, moves_);
  }
  sequencer_.arrange(*state_, moves_);
  write_moves(true, moves_.empty(), out);
}

bool StepPlanner::needs_fitting() const {
  return options_->max_copy_bytes != kNoCap ||
         moves_.size() > std::min(options_->max_copies, options_->max_ranges);
}

// With one source and no bridging, the best copies are the missing segments, joined where they
// touch.
void StepPlanner::write_list(ReplicaId to, Schedule& out) {
  const std::span<const Segment> segments = direct_.survey.segments();
  CopyList& list = ScheduleAccess::list(out);
  make_room(list.ranges, segments.size());
  list.ranges.resize(segments.size());
  ScheduleAccess::keep_only_list(out);
  list.from = direct_.sources.linked().front();
  list.to = to;
  list.from_origin = state_->slots[list.from].layout.window()[0].begin;
  list.to_origin = state_->slots[to].layout.window()[0].begin;
  list.element_bytes = state_->shape.element_bytes();

  Range* next = list.ranges.data();
  Range open{segments.front().begin, segments.front().begin};
  Index elements = 0;
  for (const Segment& segment : segments) {
    prefetch_past(next);
    if (segment.begin != open.end) *next++ = open, open.begin = segment.begin;
    open.end = segment.end;
    elements += segment.end - segment.begin;
  }
  *next++ = open;
  list.ranges.resize(static_cast<std::size_t>(next - list.ranges.data()));

  const Price& price = direct_.sources.price(list.from);
  const Index bytes = elements * list.element_bytes;
  const double cost_ns = to_nanoseconds(price.latency * list.ranges.size() + price.moving(bytes));
  ScheduleAccess::summarise(out, bytes, cost_ns, cost_ns, true);
}

// The stretches come from the sources that `direct_` has priced.
void StepPlanner::write_stretches(std::span<const Stretch> stretches, ReplicaId to, bool optimal,
                                  Schedule& out) {
  check_copy_count(stretches.size());
  std::vector<Copy>& copies = ScheduleAccess::copies(out);
  make_room(copies, stretches.size());
  ScheduleAccess::clear(out);
  const Slot* const slots = state_->slots.data();
  const Index element_bytes = state_->shape.element_bytes();
  const Index origin = slots[to].layout.window()[0].begin;
  Index total = 0;
  Cost cost = 0;
  for (const auto [begin, end, from] : stretches) {
    const Index bytes = (end - begin) * element_bytes;
    copies.push_back({from,
                      to,
                      {begin, end},
                      (begin - slots[from].layout.window()[0].begin) * element_bytes,
                      (begin - origin) * element_bytes,
                      bytes});
    total += bytes;
    cost += direct_.sources.price(from).of(bytes);
  }
  const double cost_ns = to_nanoseconds(cost);
  ScheduleAccess::summarise(out, total, cost_ns, cost_ns, optimal);
}

void StepPlanner::write_moves(bool in_stages, bool optimal, Schedule& out) {
  check_copy_count(moves_.size());
  rounds_.clear();
  if (options_->overflow == Overflow::rounds) fitter_.assign_rounds(moves_, *options_, rounds_);
  Index total = 0;
  Cost cost = 0;
  const bool is_priced = !in_stages && direct_.sources.is_uniform();  // So nothing is surcharged.
  for (const Move& move : moves_) {
    const Index bytes = move.box.size() * state_->shape.element_bytes();
    if (__builtin_add_overflow(total, bytes, &total)) {
      fail(ErrorCode::too_large, "the schedule would move 2^64 bytes or more");
    }
    cost += is_priced ? direct_.sources.price(move.from).of(bytes) : cost_of(*state_, move);
  }
  // One destination receives its copies one after another.
  const Cost finish = in_stages ? sequencer_.finish(*state_, moves_, rounds_) : cost;
  const auto waits = in_stages ? sequencer_.waits() : std::span<const Sequencer::Wait>();

  std::vector<Copy>& copies = ScheduleAccess::copies(out);
  std::vector<std::uint32_t>& after = ScheduleAccess::waits(out);
  std::vector<std::size_t>& after_ends = ScheduleAccess::wait_ends(out);
  make_room(copies, moves_.size());
  make_room(after, waits.size());
  make_room(after_ends, waits.empty() ? 0 : moves_.size());
  ScheduleAccess::clear(out);
  for (const auto& [box, from, to] : moves_) {
    const Layout& source = state_->slots[from].layout;
    const Layout& target = state_->slots[to].layout;
    const Strided extent = strided(box, source, target);
    copies.push_back({from, to, box, source.offset(box), target.offset(box), extent.bytes(),
                      extent.dims(), rounds_.empty() ? 0 : rounds_[copies.size()]});
  }
  for (const auto [copy, earlier] : waits) {
    after_ends.resize(copy + std::size_t{1}, after.size());
    after.push_back(earlier);
    ++after_ends.back();
  }
  ScheduleAccess::summarise(out, total, to_nanoseconds(cost), to_nanoseconds(finish), optimal);
}

// Room for the ranges has been made.
void StepPlanner::write_effect(Operation op, ReplicaId replica, bool fills_ranges,
                               Schedule& out) noexcept {
  auto& effect = ScheduleAccess::effect(out);
  effect.directory = state_->identity;
  effect.epoch = state_->epoch;
  effect.op = op;
  effect.replica = replica;
  effect.fills_ranges = fills_ranges;
  effect.step.reset();
  effect.ranges.clear();
  for (const Box& box : ranges_) effect.ranges.push_back(box);
}

}  // namespace copyplan::detail

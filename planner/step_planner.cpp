#include "step_planner.hpp"

namespace copyplan::detail {
namespace {

// A part of a box that lies outside a window which does not cover it.
Box part_outside(Box box, const Box& window) {
  for (std::size_t axis = 0; overlaps(box, window); ++axis) {
    if (box[axis].begin < window[axis].begin) {
      box[axis].end = window[axis].begin;
    } else if (box[axis].end > window[axis].end) {
      box[axis].begin = window[axis].end;
    }
  }
  return box;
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
  senders_.load(state, options);
  moves_.clear();
  keep_ = state.in_array(options.keep, keep_room_, memory_);
}

Task StepPlanner::task_for(ReplicaId to, BoxSpan wanted) const {
  return {.to = to, .wanted = wanted, .overfetch = options_->overfetch, .keep = keep_};
}

// An eviction is a read, by another replica, of what only the evicted one holds.
Task StepPlanner::eviction_task(const Request& request) {
  const Box& window = state_->slot(request.to).layout.window();
  if (request.to == request.replica) {
    invalid("cannot evict ", state_->describe(request.to), " to itself");
  }
  const Holders alone = sets_.only(request.replica);
  wanted_.clear(state_->shape.rank());
  for (const Box& box : purpose_.ranges) {
    state_->holders.visit(box, [&](const Box& cell, Holders held) {
      if (held == alone) wanted_.push_or_extend(cell);
    });
  }
  mend_cells(wanted_, memory_);
  for (const Box& box : wanted_.span()) {
    if (covers(window, box)) continue;
    const Box outside = part_outside(box, window);
    throw Error(ErrorCode::no_route,
                text("only ", state_->describe(request.replica), " holds ", outside,
                     ", which lies outside the window of ", state_->describe(request.to),
                     ": evict it to a replica that covers it"),
                outside);
  }
  return task_for(request.to, wanted_.span());
}

void StepPlanner::plan(const State& state, const Request& request, const Options& options,
                       Schedule& out) {
  begin(state, options);
  const BoxSpan ranges = state.in_window(request.replica, request.ranges, ranges_room_, memory_);
  purpose_ = {request.op, request.replica, ranges};
  if (request.op == Operation::overwrite || request.op == Operation::discard) {
    return ScheduleWriter(out, state, purpose_, false, 0, 0, {}).finish({.optimal = true});
  }
  const Task task =
      request.op == Operation::evict ? eviction_task(request) : task_for(request.replica, ranges);
  if (plan_direct(task, out)) return;
  const Problem problem = problem_of({&task, 1});
  write_draft(joint_.plan_relayed(problem), out);
}

// One task for each replica that reads, by ascending id.
void StepPlanner::list_tasks(std::span<const Request> reads) {
  reads_.clear();
  for (const Request& read : reads) {
    if (read.op != Operation::read) invalid("only reads can be planned together");
    reads_.push_back(&read);
  }
  std::ranges::sort(reads_, {}, [](const Request* read) { return std::pair(read->replica, read); });
  const std::size_t rank = state_->shape.rank();
  wanted_.clear(rank);
  tasks_.clear();
  readers_.clear();
  for (auto read = reads_.begin(); read != reads_.end();) {
    const ReplicaId replica = (*read)->replica;
    united_reads_.clear(rank);
    for (; read != reads_.end() && (*read)->replica == replica; ++read) {
      united_reads_.append(state_->in_window(replica, (*read)->ranges, ranges_room_, memory_));
    }
    normalise(united_reads_, memory_);
    wanted_.append(united_reads_.span());
    tasks_.push_back(task_for(replica, {}));
    readers_.push_back({replica, wanted_.size()});
  }
  for (std::size_t i = 0; i < tasks_.size(); ++i) {
    const std::size_t first = i == 0 ? 0 : readers_[i - 1].end;
    tasks_[i].wanted = wanted_.span().subspan(first, readers_[i].end - first);
  }
}

void StepPlanner::plan_together(const State& state, std::span<const Request> reads,
                                const Options& options, Schedule& out) {
  begin(state, options);
  list_tasks(reads);
  purpose_ = {Operation::read, 0, wanted_.span(), readers_};
  if (tasks_.size() == 1) {
    purpose_ = {Operation::read, tasks_.front().to, tasks_.front().wanted};
    if (plan_direct(tasks_.front(), out)) return;
  }
  const Problem problem = problem_of(tasks_);
  write_draft(joint_.plan_together(problem), out);
}

// False if the task needs a relay.
bool StepPlanner::plan_direct(const Task& task, Schedule& out) {
  to_ = task.to;
  direct_.load(*state_, task, CapFitter::goal_tariff(*options_));
  check_held(direct_.survey, *options_);
  if (!direct_.survey.any_needed) {
    write_stretches({}, true, out);
  } else if (!direct_.reaches_all()) {
    return false;
  } else if (options_->goal == Goal::time && plan_shortcut(task, out)) {
    return true;
  } else if (state_->shape.rank() == 1 && options_->max_copy_bytes == kNoCap) {
    plan_exactly(task, out);
  } else {
    plan_heuristically(task, out);
  }
  return true;
}

// The exact case: one dimension, and no limit on a copy's size.
void StepPlanner::plan_exactly(const Task& task, Schedule& out) {
  const Options& options = *options_;
  const auto fits = [&](std::span<const Stretch> found) {
    return found.size() <= options.max_copies &&
           (found.size() <= options.max_ranges || count_ranges(found) <= options.max_ranges);
  };
  CappedLine::Result result{{}, true};
  if (options.goal != Goal::copies) {
    result.stretches = direct_.solve_line(CapFitter::goal_tariff(options));
    if (fits(result.stretches)) [[likely]] {
      return write_stretches(result.stretches, true, out);
    }
  }
  if (options.goal == Goal::copies || options.overflow == Overflow::refuse) {
    if (options.goal == Goal::bytes) direct_.load(*state_, task, {.bridging = true});
    result = capped_line_.solve(direct_.survey.segments(), direct_.sources, options);
  }
  if (fits(result.stretches)) return write_stretches(result.stretches, result.optimal, out);
  direct_.append(result.stretches, moves_);
  write_moves(true, out);
}

void StepPlanner::plan_heuristically(const Task& task, Schedule& out) {
  const Tariff tariff = CapFitter::goal_tariff(*options_);
  if (!direct_.solve_boxes(tariff, moves_)) {
    // Any schedule for boxes in line serves each single line of elements through them, and costs no
    // less than its cheapest line would if it were repeated. So the line's optimum is the optimum.
    const std::span<const Stretch> stretches = direct_.solve_line(tariff);
    if (!needs_fitting(stretches.size())) return write_stretches(stretches, true, out);
    direct_.append(stretches, moves_);
  }
  // One copy of just what is missing, at a price that no source beats, cannot be improved.
  const bool is_unbeatable = moves_.size() == 1 && !tariff.bridging &&
                             direct_.sources.price(moves_[0].from) == direct_.sources.floor();
  if (needs_fitting(moves_.size())) {
    const auto attempt = [this, &task](const Tariff& other, std::vector<Move>& moves) {
      direct_.load(*state_, task, other);
      direct_.solve(other, moves);
    };
    const Problem problem = problem_of({&task, 1});
    fitter_.begin(problem);
    if (!fitter_.fit(attempt, moves_)) fitter_.refuse();
  }
  write_moves(is_unbeatable && moves_.size() == 1, out);
}

// Relays the loaded task if that costs less than its direct links. If not, it is left loaded.
bool StepPlanner::plan_shortcut(const Task& task, Schedule& out) {
  const Problem problem = problem_of({&task, 1});
  if (!joint_.may_have_shortcut(problem, direct_.sources.linked())) return false;
  if (Draft* const draft = joint_.plan_shortcut(problem)) {
    write_draft(*draft, out);
    return true;
  }
  direct_.load(*state_, task, CapFitter::goal_tariff(*options_));
  return false;
}

bool StepPlanner::needs_fitting(std::size_t copies) const {
  return options_->max_copy_bytes != kNoCap ||
         copies > std::min(options_->max_copies, options_->max_ranges);
}

// Whether the request's ranges alone tell what the step changes. A write leaves one holder of them,
// whatever relays have had on the way.
bool StepPlanner::fills_ranges(bool is_direct) const {
  if (options_->overfetch) return false;
  return purpose_.op == Operation::write ||
         (purpose_.op == Operation::read && is_direct && !direct_.survey.unheld);
}

// The stretches are those of the task that `direct_` has loaded.
void StepPlanner::write_stretches(std::span<const Stretch> stretches, bool optimal, Schedule& out) {
  const Survey& survey = direct_.survey;
  const Sources& sources = direct_.sources;
  ScheduleWriter writer(out, *state_, purpose_, fills_ranges(true), stretches.size(), 0,
                        stretches.empty() ? std::span<const ReplicaId>() : survey.present.ids());
  const ReplicaId to = to_;
  const std::size_t axis = survey.axis();
  const Index unit_bytes = sources.unit_bytes;
  Index total = 0;
  Cost cost = 0;
  writer.add_copies(stretches.size(), [&](std::size_t index) {
    const auto [begin, end, from] = stretches[index];
    const Index bytes = (end - begin) * unit_bytes;
    total += bytes;
    cost += sources.price(from).of(bytes);
    return ScheduleWriter::Item{from, to, 0, survey.frame(), axis, {begin, end}};
  });
  // One destination receives its copies one after another.
  writer.finish({total, cost, cost, optimal});
}

void StepPlanner::assign_rounds(std::span<const Move> moves) {
  rounds_.clear();
  if (options_->overflow == Overflow::rounds) fitter_.assign_rounds(moves, *options_, rounds_);
}

std::span<const ReplicaId> StepPlanner::parties_of(std::span<const Move> moves) {
  parties_.clear(state_->slots.size());
  for (const Move& move : moves) {
    parties_.insert(move.from);
    parties_.insert(move.to);
  }
  parties_.sort();
  return parties_.ids();
}

// The moves are direct copies to one destination.
void StepPlanner::write_moves(bool optimal, Schedule& out) {
  assign_rounds(moves_);
  // Without caps the solver has run once, so its sources and their prices are still at hand.
  const bool is_as_surveyed = !needs_fitting(kNoCap);
  Index total = 0;  // It writes no element twice, so this stays below the array's size.
  Cost cost = 0;
  for (const Move& move : moves_) {
    const Index bytes = move.box.size() * state_->shape.element_bytes();
    total += bytes;
    cost += is_as_surveyed ? direct_.sources.price(move.from).of(bytes) : cost_of(*state_, move);
  }
  ScheduleWriter writer(out, *state_, purpose_, fills_ranges(true), moves_.size(), 0,
                        is_as_surveyed ? direct_.survey.present.ids() : parties_of(moves_));
  writer.add_moves(moves_, rounds_);
  writer.finish({total, cost, cost, optimal});
}

void StepPlanner::write_draft(Draft& draft, Schedule& out) {
  assign_rounds(draft.moves);
  if (!rounds_.empty()) joint_.time_in_rounds(draft, rounds_);
  ScheduleWriter writer(out, *state_, purpose_, fills_ranges(false), draft.moves.size(),
                        draft.waits.size(), parties_of(draft.moves));
  writer.add_moves(draft.moves, rounds_);
  for (const auto [copy, earlier] : draft.waits) writer.add_wait(copy, earlier);
  writer.finish({draft.bytes, draft.cost, draft.finish, draft.moves.empty()});
}

}  // namespace copyplan::detail

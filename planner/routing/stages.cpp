#include "routing/stages.hpp"

#include <utility>

#include "schedule_writer.hpp"

namespace copyplan::detail {

void Stages::begin(const Problem& problem) {
  problem_ = &problem;
  is_chained_ = false;
  has_balanced_ = false;
  stages_.clear();
  for (const Task& task : problem.tasks) stages_.push_back({task});
}

bool Stages::route(const SpanningTree* tree) {
  needs_.clear();
  for (const Task& task : problem_->tasks) {
    direct_.load(problem_->state, task, {});
    direct_.survey.for_each_needed(
        [&](const Box& box, Holders /*sources*/) { needs_.push_back({box, task.to}); });
  }
  deliveries_.clear();
  if (!router_.route(*problem_, needs_, tree, deliveries_)) return false;
  if (tree == nullptr) postpone_deliveries();
  stage_deliveries();
  return tree != nullptr || router_.has_used_relay();
}

// What a replica does not pass on can wait for its last level, and share copies with the rest.
void Stages::postpone_deliveries() {
  std::ranges::sort(deliveries_, {}, [](const Delivery& d) { return std::pair(d.to, ~d.level); });
  const Delivery* last = nullptr;
  std::uint32_t last_level = 0;
  for (Delivery& delivery : deliveries_) {
    if (last == nullptr || last->to != delivery.to) last_level = delivery.level;
    last = &delivery;
    if (!delivery.forwards) delivery.level = last_level;
  }
}

void Stages::stage_deliveries() {
  std::ranges::sort(deliveries_, [](const Delivery& a, const Delivery& b) {
    const auto order = std::pair(a.to, a.level) <=> std::pair(b.to, b.level);
    return std::is_eq(order) ? corner_precedes(a.box, b.box) : std::is_lt(order);
  });
  const std::size_t rank = problem_->state.shape.rank();
  requested_.clear(rank);
  for (const Task& task : problem_->tasks) requested_.append(task.wanted);
  normalise(requested_, memory_);
  is_chained_ = true;
  stages_.clear();
  boxes_.clear(rank);
  pins_.clear();
  boxes_.axes.reserve(deliveries_.size() * rank);
  pins_.reserve(deliveries_.size());
  for (auto first = deliveries_.begin(); first != deliveries_.end();) {
    const auto last = std::find_if(first, deliveries_.end(), [&](const Delivery& d) {
      return d.to != first->to || d.level != first->level;
    });
    const bool is_first = first == deliveries_.begin() || first[-1].to != first->to;
    const bool is_last = last == deliveries_.end() || last->to != first->to;
    add_stage({first, last}, is_first && is_last);
    first = last;
  }
  std::ranges::sort(stages_, {}, [](const Stage& s) { return std::pair(s.level, s.task.to); });
}

void Stages::add_stage(std::span<const Delivery> deliveries, bool is_only) {
  const ReplicaId to = deliveries.front().to;
  const std::size_t first_box = boxes_.size();
  const std::size_t first_pin = pins_.size();
  bool forwards = false;
  for (const Delivery& delivery : deliveries) {
    boxes_.push_back(delivery.box);
    if (delivery.pin != Delivery::kAnySource) pins_.push_back({delivery.box, delivery.pin});
    forwards |= delivery.forwards;
  }
  const Task* const own = problem_->task_of(to);
  Task task = problem_->tasks.front();
  task.to = to;
  task.wanted = boxes_.span().subspan(first_box, deliveries.size());
  task.pins = std::span(pins_).subspan(first_pin);
  task.also_allowed = own == nullptr || forwards ? requested_.span() : own->wanted;
  // A replica that is filled in several stages could bridge what another of them writes.
  stages_.push_back({task, deliveries.front().level, is_only, own == nullptr, !forwards});
}

// The reference lasts until the next call.
Stages::Clock& Stages::clock_of(ReplicaId id) {
  network_.enter(id);
  clocks_.resize(network_.ports());
  return clocks_[network_.port(id)];
}

// When a source could begin to send to the loaded task.
Cost Stages::ready_at(ReplicaId id) {
  const Clock clock = clock_of(id);
  return std::max(clock.sent, sets_.contains(direct_.survey.fresh, id) ? clock.received : 0);
}

void Stages::note_load(std::span<const Move> moves) {
  for (const Move& move : moves) {
    const Cost cost = cost_of(problem_->state, move);
    const Clock source = clock_of(move.from);
    const Cost sent = std::max(source.sent, is_chained_ ? source.received : 0) + cost;
    clock_of(move.from).sent = std::min(sent, kNever / 2);
    Cost& received = clock_of(move.to).received;
    received = std::min(std::max(received + cost, is_chained_ ? sent : 0), kNever / 2);
  }
}

// A busy source makes the destination wait. Spread over the bytes, that wait steers the solver to
// whichever source would finish first.
void Stages::charge_for_waiting(ReplicaId to, std::span<const Move> earlier) {
  bool has_choice = false;
  direct_.survey.for_each_needed([&](const Box& /*box*/, Holders held) {
    sets_.for_each(held, [&](ReplicaId id) { has_choice |= held != sets_.only(id); });
  });
  if (!has_choice) return;
  Index elements = 0;
  direct_.survey.for_each_needed([&](const Box& box, Holders /*held*/) { elements += box.size(); });
  note_load(earlier.subspan(std::exchange(noted_, earlier.size())));
  const Cost received = clock_of(to).received;
  Cost earliest = kNever;
  for (const ReplicaId id : direct_.sources.linked()) earliest = std::min(earliest, ready_at(id));
  earliest = std::max(earliest, received);
  const Cost bytes{elements * problem_->state.shape.element_bytes()};
  for (const ReplicaId id : direct_.sources.linked()) {
    if (ready_at(id) <= earliest) continue;
    direct_.sources.surcharge(id, (ready_at(id) - earliest) / bytes + 1);
    has_balanced_ = true;
  }
}

// Refuses a step that is far too large before its moves fill the memory. It counts what the rest of
// the stages would add, and keeps none of it.
void Stages::check_size(std::span<const Stage> rest, const Tariff& tariff, std::vector<Move>& out) {
  const std::size_t kept = out.size();
  std::size_t count = kept;
  for (const Stage& stage : rest) {
    direct_.load(problem_->state, stage.task, tariff);
    if (direct_.reaches_all()) direct_.solve(tariff, out);
    count += out.size() - kept;
    out.resize(kept);
    if (count > kMaxCopies) ScheduleWriter::refuse_copy_count();
  }
}

bool Stages::solve(const Tariff& tariff, std::vector<Move>& out) {
  std::optional<CellMap> gained;
  if (is_chained_) gained.emplace(problem_->state.shape.whole(), memory_);
  clocks_.clear();
  noted_ = 0;
  constexpr std::size_t kManyMoves = kMaxCopies / 16;
  // Each replica that later stages may read adds to the work of all of them.
  constexpr std::size_t kMostLeavesRead = 64;
  std::size_t leaves = 0;
  bool reaches_all = true;
  for (const Stage& stage : stages_) {
    Task task = stage.task;
    if (is_chained_) task.gained = &*gained;
    Tariff own = tariff;
    own.bridging &= stage.may_bridge;
    // A relay makes no copy merely to join two ranges: that copy would serve nobody.
    if (stage.is_relay) own.per_copy += std::exchange(own.per_range, 0);
    direct_.load(problem_->state, task, own);
    check_held(direct_.survey, problem_->options);
    // The remaining tasks are still checked, since `uninitialized` comes before `no_route`.
    reaches_all = reaches_all && direct_.reaches_all();
    if (!reaches_all) continue;
    if (problem_->tasks.size() > 1) charge_for_waiting(task.to, out);
    const std::size_t first = out.size();
    direct_.solve(own, out);
    network_.enter(std::span(out).subspan(first));
    if (!is_chained_ && first < kManyMoves && out.size() >= kManyMoves) {
      check_size({&stage + 1, stages_.data() + stages_.size()}, tariff, out);
    }
    if (!is_chained_ || &stage == &stages_.back()) continue;
    if (stage.is_leaf && ++leaves > kMostLeavesRead) continue;
    for (const Move& move : std::span(out).subspan(first)) {
      gained->update(move.box, Edit::gain(sets_, move.to));
    }
  }
  return reaches_all;
}

void Stages::solve_unbalanced(std::vector<Move>& out) {
  for (const Task& task : problem_->tasks) {
    direct_.load(problem_->state, task, {});
    direct_.solve({}, out);
  }
  network_.enter(out);
}

}  // namespace copyplan::detail

#include "routing/stages.hpp"

#include <utility>

namespace copyplan::detail {

void Stages::prepare(const State& state, std::span<const Task> tasks, const Options& options,
                     bool together) {
  state_ = &state;
  together_ = together;
  piece_bytes_ = options.max_copy_bytes;
  ports_.load(state);
  stages_.clear();
  bool all_direct = true;
  for (const Task& task : tasks) {
    direct_.load(state, task, {});
    check_held(direct_.survey, options);
    if (!direct_.survey.any_needed) continue;
    all_direct = all_direct && direct_.reaches_all();
    // Whoever has the fastest link goes first, and can then feed the others.
    stages_.push_back({task, all_direct ? direct_.sources.floor().per_byte : 0});
  }
  if (!all_direct) {
    CellMap needers(state.shape.whole(), memory_);
    std::optional<Box> bounds;
    for (const Stage& stage : stages_) {
      direct_.load(state, stage.task, {});
      direct_.survey.for_each_needed([&](const Box& box, Holders /*sources*/) {
        needers.update(box, Edit::gain(sets_, stage.task.to));
        bounds = hull(bounds.value_or(box), box);
      });
    }
    deliveries_.clear();
    router_.route(state, needers, bounds.value(), options.goal, deliveries_);
    stage_deliveries(tasks);
  }
  std::ranges::sort(stages_, {}, [](const Stage& s) { return std::pair(s.order, s.task.to); });
}

void Stages::stage_deliveries(std::span<const Task> tasks) {
  // What a replica does not pass on can wait for its last level, and share copies with the rest.
  std::pmr::vector<std::uint32_t> last_level(state_->slots.size(), memory_);
  for (const Delivery& d : deliveries_) last_level[d.to] = std::max(last_level[d.to], d.level);
  for (Delivery& d : deliveries_) d.level = d.forwards ? d.level : last_level[d.to];
  std::ranges::sort(deliveries_, [](const Delivery& a, const Delivery& b) {
    if (a.to != b.to || a.level != b.level)
      return std::pair(a.to, a.level) < std::pair(b.to, b.level);
    return corner_precedes(a.box, b.box);
  });

  const std::size_t rank = state_->shape.rank();
  requested_.clear(rank);
  for (const Task& task : tasks) requested_.append(task.wanted);
  normalise(requested_, memory_);
  stages_.clear();
  boxes_.clear(rank);
  pins_.clear();
  boxes_.axes.reserve(deliveries_.size() * rank);
  pins_.reserve(deliveries_.size());
  for (auto first = deliveries_.begin(); first != deliveries_.end();) {
    const auto last = std::find_if(first, deliveries_.end(), [&](const Delivery& d) {
      return d.to != first->to || d.level != first->level;
    });
    const bool is_only = first->level == last_level[first->to] &&
                         (first == deliveries_.begin() || first[-1].to != first->to);
    add_stage({first, last}, tasks, is_only);
    first = last;
  }
}

void Stages::add_stage(std::span<const Delivery> deliveries, std::span<const Task> tasks,
                       bool is_only) {
  const ReplicaId to = deliveries.front().to;
  const std::size_t first_box = boxes_.size();
  const std::size_t first_pin = pins_.size();
  bool forwards = false;
  for (const Delivery& delivery : deliveries) {
    boxes_.push_back(delivery.box);
    if (delivery.pin != Delivery::kAnySource) pins_.push_back({delivery.box, delivery.pin});
    forwards |= delivery.forwards;
  }
  const auto own = std::ranges::lower_bound(tasks, to, {}, &Task::to);
  const bool is_relay = own == tasks.end() || own->to != to;
  Task task = tasks.front();
  task.to = to;
  task.wanted = boxes_.span().subspan(first_box, deliveries.size());
  task.pins = std::span(pins_).subspan(first_pin);
  task.also_allowed = is_relay || forwards ? requested_.span() : own->wanted;
  // A replica that is filled in several stages could bridge what another of them writes.
  stages_.push_back({task, deliveries.front().level, is_only, is_relay});
}

// A busy source makes the destination wait. Spread over the bytes, that wait steers the solver to
// whichever source would finish first, which balances load and grows broadcast trees.
void Stages::charge_for_waiting(ReplicaId to) {
  Index elements = 0;
  direct_.survey.for_each_needed([&](const Box& box, Holders) { elements += box.size(); });
  const auto start = [&](ReplicaId id) {
    const Cost ready = sets_.contains(direct_.survey.fresh, id) ? ready_[id] : 0;
    return std::max({ports_.of(id).sent, ports_.of(to).received, ready});
  };
  Cost earliest = kNever;
  for (const ReplicaId id : direct_.sources.linked()) earliest = std::min(earliest, start(id));
  const Cost bytes{elements * state_->shape.element_bytes()};
  for (const ReplicaId id : direct_.sources.linked()) {
    if (start(id) > earliest) direct_.sources.surcharge(id, (start(id) - earliest) / bytes);
  }
}

void Stages::note_load(std::span<const Move> moves) {
  for (const Move& move : moves) {
    const Index bytes = move.box.size() * state_->shape.element_bytes();
    const Cost pieces = bytes > piece_bytes_ ? (bytes - 1) / piece_bytes_ + 1 : 1;
    const Cost cost = cost_of(*state_, move);
    Ports::Port& from = ports_.of(move.from);
    Ports::Port& to = ports_.of(move.to);
    const Cost ready = sets_.contains(direct_.survey.fresh, move.from) ? ready_[move.from] : 0;
    from.sent = std::max(from.sent, ready) + cost;
    to.received = std::max(to.received + cost, from.sent);
    // The first piece can be passed on while the others still arrive.
    ready_[move.to] = to.received - cost + cost / pieces;
  }
}

void Stages::solve(const Tariff& tariff, std::vector<Move>& out) {
  CellMap gained(state_->shape.whole(), memory_);
  ports_.reset();
  ready_.assign(state_->slots.size(), 0);
  for (const Stage& stage : stages_) {
    Task task = stage.task;
    task.gained = &gained;
    Tariff own = tariff;
    own.bridging &= stage.may_bridge;
    // A relay makes no copy merely to join two ranges: that copy would serve nobody.
    if (stage.is_relay) own.per_copy += std::exchange(own.per_range, 0);
    direct_.load(*state_, task, own);
    if (together_) charge_for_waiting(task.to);
    const std::size_t first = out.size();
    direct_.solve(own, out);
    if (&stage == &stages_.back()) break;
    const std::span<const Move> moves = std::span(out).subspan(first);
    if (together_) note_load(moves);
    for (const Move& move : moves) gained.update(move.box, Edit::gain(sets_, move.to));
  }
}

}  // namespace copyplan::detail

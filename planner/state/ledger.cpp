#include "state/ledger.hpp"

#include <algorithm>
#include <tuple>

namespace copyplan::detail {

void Ledger::change(Operation op, ReplicaId replica, BoxSpan ranges) {
  if (state_.sets.is_wide()) free_unused_sets();
  const auto update = [&] { state_.holders.update(ranges, edit_for(op, replica)); };
  if (journal_.empty()) {  // There is no schedule that could be retracted.
    update();
  } else {
    journal_.note({.op = op, .replica = replica}, ranges, [](const auto& /*see*/) {}, update);
  }
  if (op != Operation::read) ++state_.epoch;
}

// One change for each destination, with its boxes in order.
void Ledger::list_gains(const Schedule& schedule, BoxList& room,
                        std::vector<CellMap::Change>& out) {
  const ReplicaId first_to = schedule.group(0).to;
  const auto has_first_to = [&](const CopyGroup& group) { return group.to == first_to; };
  if (std::ranges::all_of(schedule.groups(), has_first_to)) {
    return out.push_back({schedule.boxes(), edit_for(Operation::read, first_to)});
  }

  struct Gain {
    ReplicaId to;
    const Range* box;
  };
  const std::size_t rank = state_.shape.rank();
  const std::size_t axis = state_.holders.line_axis();
  std::vector<Gain> gains;
  gains.reserve(schedule.size());
  for (const CopyGroup& group : schedule.groups()) {
    for (std::size_t i = 0; i < group.boxes.size(); ++i)
      gains.push_back({group.to, group.boxes.axes(i)});
  }
  std::ranges::sort(gains, {}, [&](const Gain& gain) {
    return std::tuple(gain.to, gain.box[axis].begin, gain.box);
  });
  room.axes.reserve(gains.size() * rank);
  for (auto gain = gains.begin(); gain != gains.end();) {
    const ReplicaId to = gain->to;
    const std::size_t first = room.size();
    for (; gain != gains.end() && gain->to == to; ++gain) room.append({gain->box, 1, rank});
    out.push_back({room.span().subspan(first, room.size() - first), edit_for(Operation::read, to)});
  }
}

void Ledger::apply_copies(const Schedule& schedule) {
  const auto& effect = ScheduleAccess::effect(schedule);
  const BoxSpan ranges = ScheduleAccess::ranges(schedule);
  BoxList room(state_.shape.rank());
  std::vector<CellMap::Change> changes;
  list_gains(schedule, room, changes);
  if (effect.op != Operation::read)
    changes.push_back({ranges, edit_for(effect.op, effect.replica)});
  state_.holders.update(changes);
}

void Ledger::commit(const Schedule& schedule) {
  const auto& effect = ScheduleAccess::effect(schedule);
  const bool is_read = effect.op == Operation::read;
  if (is_read && schedule.empty()) return;
  if (state_.sets.is_wide()) free_unused_sets();

  // A read takes nothing from anyone, and leaves nothing that an earlier retraction must spare.
  const BoxSpan ranges = is_read ? BoxSpan() : ScheduleAccess::ranges(schedule);
  const bool gives_up = effect.op == Operation::evict || effect.op == Operation::discard;
  const auto list_held = [&](const auto& see) {
    for (const Box& box : ranges) {
      state_.holders.visit(box, [&](const Box& cell, Holders set) {
        if (!gives_up) return state_.sets.for_each(set, [&](ReplicaId id) { see(id, cell); });
        if (state_.sets.contains(set, effect.replica)) see(effect.replica, cell);
      });
    }
  };
  const auto apply = [&] {
    if (!effect.fills_ranges && !schedule.empty()) return apply_copies(schedule);
    state_.holders.update(ScheduleAccess::ranges(schedule), edit_for(effect.op, effect.replica));
  };
  journal_.note({.serial = effect.serial, .op = effect.op, .replica = effect.replica}, ranges,
                list_held, apply);
  if (!is_read) ++state_.epoch;
}

void Ledger::widen() {
  CellMap wide(state_.shape.whole(), std::pmr::new_delete_resource());
  wide.assign(state_.holders, [&](Holders narrow) { return state_.sets.widened(narrow); });
  state_.holders = std::move(wide);
  state_.sets.set_wide(true);
}

void Ledger::free_unused_sets() {
  if (state_.sets.stored_chunks() <= chunks_before_freeing_) return;
  std::unordered_set<Holders> used;
  std::size_t cells = 0;
  state_.holders.visit(state_.shape.whole(), [&](const Box& /*cell*/, Holders set) {
    if (!HolderSets::is_packed(set)) used.insert(set);
    ++cells;
  });
  state_.sets.keep_only(used);
  // The next sweep waits until enough new sets have been stored to pay for it.
  chunks_before_freeing_ = 2 * state_.sets.stored_chunks() + cells + HolderSets::kNarrowLimit;
}

}  // namespace copyplan::detail

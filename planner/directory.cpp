#include "copyplan/planner/directory.hpp"

#include "copyplan/planner/planner.hpp"
#include "recorder.hpp"
#include "state/disjoint.hpp"
#include "state/ledger.hpp"

namespace copyplan {

using detail::Change;
using detail::Holders;
using detail::ScheduleAccess;

namespace {

// Extends the last box instead, where the two make one box.
void append_cell(std::vector<Box>& boxes, const Box& cell) {
  if (!boxes.empty() && hull(boxes.back(), cell).size() == boxes.back().size() + cell.size()) {
    boxes.back() = hull(boxes.back(), cell);
  } else {
    boxes.push_back(cell);
  }
}

}  // namespace

struct Directory::Impl {
  Impl(const Shape& shape, Topology links)
      : topology(std::move(links)), state(shape, std::pmr::new_delete_resource()) {
    state.topology = &topology;
    state.identity = std::bit_cast<std::uintptr_t>(this);
  }

  // Schedules that were planned so far can no longer be committed or undone.
  void advance() {
    ++state.epoch;
    ledger.undo.clear();
  }

  void change_ranges(ReplicaId replica, const Ranges& ranges, Change::Kind kind) {
    if (ranges.size_hint() == 1) {  // The usual single range needs no list.
      return state.for_each_in_window(replica, ranges,
                                      [&](const Box& box) { ledger.apply(box, kind, replica); });
    }
    if (state.shape.rank() == 1) {
      detail::Line room(std::pmr::new_delete_resource());
      return ledger.apply(state.line_in_window(replica, ranges, room), kind, replica);
    }
    std::vector<Box> boxes;
    boxes.reserve(ranges.size_hint());
    state.for_each_in_window(replica, ranges, [&](const Box& box) { boxes.push_back(box); });
    detail::make_disjoint(boxes, std::pmr::new_delete_resource());
    ledger.apply(boxes, kind, replica);
  }

  // Takes from a replica what it holds outside `kept`, unless that would lose elements.
  void shrink(ReplicaId replica, const Box& kept, std::string_view verb) {
    std::vector<Change> changes;
    Box rest = state.slot(replica).layout.window();
    const auto release = [&](const Box& box) {
      if (box.empty()) return;
      const Holders alone = state.sets.only(replica);
      state.holders.visit(box, [&](const Box& cell, Holders set) {
        if (set != alone) return;
        throw Error(ErrorCode::sole_holder,
                    detail::text("cannot ", verb, ' ', state.describe(replica), ": it alone holds ",
                                 cell, "; evict or discard that first"),
                    cell);
      });
      changes.push_back({box, Change::lose, replica});
    };
    if (overlaps(rest, kept)) {
      const Box inner = intersection(rest, kept);
      for (std::size_t axis = 0; axis < state.shape.rank(); ++axis) {
        for (const Range side :
             {Range{rest[axis].begin, inner[axis].begin}, Range{inner[axis].end, rest[axis].end}}) {
          Box slab = rest;
          slab[axis] = side;
          release(slab);
        }
        rest[axis] = inner[axis];
      }
    } else {
      release(rest);
    }
    if (!changes.empty()) ledger.apply(changes);
    advance();
  }

  void check_origin(const Schedule& schedule) const {
    if (ScheduleAccess::effect(schedule).directory != state.identity) {
      detail::invalid("the schedule was not planned from this directory");
    }
  }

  template <class See>
  void visit(const Box& box, See see) const {
    if (state.admit_to_array(box)) state.holders.visit(box, see);
  }

  Topology topology;
  detail::State state;
  detail::Ledger ledger{state};
  std::unique_ptr<detail::Recorder> recorder;
};

Directory::Directory(const Shape& shape, Topology topology)
    : impl_(std::make_unique<Impl>(shape, std::move(topology))) {}
Directory::Directory(Directory&&) noexcept = default;
Directory& Directory::operator=(Directory&&) noexcept = default;
Directory::~Directory() = default;

ReplicaId Directory::add_replica(const Replica& replica) {
  auto& slots = impl_->state.slots;
  const auto id = static_cast<ReplicaId>(std::ranges::find(slots, false, &detail::Slot::in_use) -
                                         slots.begin());
  detail::check_replica_count(id + std::size_t{1});
  detail::Slot slot{Layout(shape(), replica.window, replica.pitch), topology().site(replica.memory),
                    true, replica.name};
  if (id >= detail::HolderSets::kNarrowLimit && !state().sets.is_wide()) impl_->ledger.widen();
  if (id == slots.size()) slots.emplace_back();
  slots[id] = std::move(slot);
  try {
    impl_->change_ranges(id, replica.valid, Change::gain);
  } catch (...) {
    slots[id].in_use = false;
    throw;
  }
  if (impl_->recorder) impl_->recorder->note_replica(*this, id);
  return id;
}

void Directory::drop(ReplicaId replica) {
  impl_->shrink(replica, Box(), "drop");
  impl_->state.slots[replica].in_use = false;
  if (impl_->recorder) impl_->recorder->note_drop(replica);
}

void Directory::resize(ReplicaId replica, const Box& window, Pitch pitch) {
  const Layout layout(shape(), window, pitch);
  impl_->shrink(replica, layout.window(), "resize");
  impl_->state.slots[replica].layout = layout;
  if (impl_->recorder) impl_->recorder->note_replica(*this, replica);
}

Schedule Directory::plan(const Request& request, const Options& options) const {
  return Planner().plan(*this, request, options);
}

void Directory::commit(const Schedule& schedule) {
  impl_->check_origin(schedule);
  const auto& effect = ScheduleAccess::effect(schedule);
  if (effect.epoch != impl_->state.epoch) {
    detail::fail(ErrorCode::stale_schedule,
                 "the schedule was planned before the latest write, evict, discard, drop, resize "
                 "or retract; plan it again");
  }
  const bool is_read = effect.op == Operation::read;
  if (is_read && schedule.empty() && !impl_->recorder) return;
  const bool gives_up = effect.op == Operation::evict || effect.op == Operation::discard;
  const Change::Kind kind = is_read ? Change::gain : gives_up ? Change::lose : Change::own;

  std::vector<Change> undo;
  if (!is_read && !schedule.empty()) {
    for (const Box& box : effect.ranges) {
      impl_->state.holders.visit(box, [&](const Box& cell, Holders set) {
        undo.push_back({cell, Change::restore, 0, set});
      });
    }
  }
  const bool by_ranges_alone = effect.fills_ranges || (schedule.empty() && !is_read);
  if (by_ranges_alone) {
    impl_->ledger.apply(effect.ranges, kind, effect.replica);
  } else if (is_read && schedule.list() != nullptr) {
    impl_->ledger.apply(schedule.list()->ranges, kind, schedule.list()->to);
  } else {
    std::vector<Change> changes;
    changes.reserve(schedule.size() + effect.ranges.size());
    for (const Copy& copy : schedule) changes.push_back({copy.range, Change::gain, copy.to});
    for (const Box& box : is_read ? std::span<const Box>() : effect.ranges)
      changes.push_back({box, kind, effect.replica});
    if (!changes.empty()) impl_->ledger.apply(changes);
  }
  if (!is_read) {
    impl_->advance();
    impl_->ledger.undo = std::move(undo);
  }
  if (impl_->recorder) impl_->recorder->note_commit(*this, effect.step.get());
}

void Directory::retract(const Schedule& schedule) {
  impl_->check_origin(schedule);
  if (schedule.empty()) return;
  const auto& effect = ScheduleAccess::effect(schedule);
  std::vector<Change> changes;
  if (effect.op != Operation::read && effect.epoch + 1 == impl_->state.epoch) {
    changes = impl_->ledger.undo;
  }
  // A failed copy may have written anything, also over elements that it bridged.
  for (const Copy& copy : schedule) changes.push_back({copy.range, Change::lose, copy.to});
  impl_->ledger.apply(changes);
  impl_->advance();
  if (impl_->recorder) impl_->recorder->note_all_replicas(*this);
}

void Directory::overwrite(ReplicaId replica, const Ranges& ranges) {
  impl_->change_ranges(replica, ranges, Change::own);
  impl_->advance();
  if (impl_->recorder) impl_->recorder->note_request(replica, ranges, Operation::overwrite);
}

void Directory::discard(ReplicaId replica, const Ranges& ranges) {
  impl_->change_ranges(replica, ranges, Change::lose);
  impl_->advance();
  if (impl_->recorder) impl_->recorder->note_request(replica, ranges, Operation::discard);
}

void Directory::mark_valid(ReplicaId replica, const Ranges& ranges) {
  impl_->change_ranges(replica, ranges, Change::gain);
  if (impl_->recorder) impl_->recorder->note_replica(*this, replica);
}

void Directory::start_recording() { impl_->recorder = std::make_unique<detail::Recorder>(*this); }

void Directory::stop_recording() { impl_->recorder.reset(); }

bool Directory::is_recording() const { return impl_->recorder != nullptr; }

Scenario Directory::recording() const {
  if (!impl_->recorder) detail::invalid("the directory is not recording");
  return impl_->recorder->scenario();
}

const detail::State& Directory::state() const { return impl_->state; }
const Shape& Directory::shape() const { return state().shape; }
const Topology& Directory::topology() const { return impl_->topology; }
const std::string& Directory::name(ReplicaId replica) const { return state().slot(replica).name; }
Memory Directory::memory(ReplicaId replica) const { return state().slot(replica).site.memory; }
const Layout& Directory::layout(ReplicaId replica) const { return state().slot(replica).layout; }

std::vector<ReplicaId> Directory::replicas() const {
  std::vector<ReplicaId> ids;
  for (ReplicaId id = 0; id < state().slots.size(); ++id) {
    if (state().slots[id].in_use) ids.push_back(id);
  }
  return ids;
}

bool Directory::holds(ReplicaId replica, const Ranges& ranges) const {
  static_cast<void>(state().slot(replica));
  bool all = true;
  const auto has_replica = [&](Holders set) { return state().sets.contains(set, replica); };
  ranges.for_each([&](const Box& box) {
    if (state().admit_to_array(box)) all = all && state().holders.all_of(box, has_replica);
  });
  return all;
}

std::vector<ReplicaId> Directory::holders(const Box& box) const {
  std::vector<ReplicaId> ids = replicas();
  impl_->visit(box, [&](const Box& /*cell*/, Holders set) {
    std::erase_if(ids, [&](ReplicaId id) { return !state().sets.contains(set, id); });
  });
  return ids;
}

std::vector<Box> Directory::valid_boxes(ReplicaId replica) const {
  std::vector<Box> boxes;
  impl_->visit(window(replica), [&](const Box& cell, Holders set) {
    if (state().sets.contains(set, replica)) append_cell(boxes, cell);
  });
  return boxes;
}

std::vector<Replica> Directory::snapshot(const Box& within) const {
  std::vector<std::vector<Box>> valid(state().slots.size());
  impl_->visit(within.rank() == 0 ? shape().whole() : within, [&](const Box& cell, Holders set) {
    state().sets.for_each(set, [&](ReplicaId id) { append_cell(valid[id], cell); });
  });
  std::vector<Replica> replicas;
  for (const detail::Slot& slot : state().slots) {
    Box window = slot.layout.window();
    if (!slot.in_use) window[0].end = window[0].begin;
    replicas.push_back(
        {slot.name, slot.site.memory, window, valid[replicas.size()], slot.layout.pitch()});
  }
  return replicas;
}

RangeSet Directory::valid(ReplicaId replica) const {
  if (shape().rank() != 1) detail::invalid("a RangeSet has one dimension; use valid_boxes");
  RangeSet set;
  for (const Box& box : valid_boxes(replica)) set.add(set.end(), box[0]);
  return set;
}

RangeSet Directory::stale(ReplicaId replica) const {
  return RangeSet(window(replica)[0]) - valid(replica);
}

void Directory::for_each_cell(const Box& box, const CellVisitor& see) const {
  std::vector<ReplicaId> ids;
  impl_->visit(box, [&](const Box& cell, Holders set) {
    ids.clear();
    state().sets.for_each(set, [&](ReplicaId id) { ids.push_back(id); });
    see(cell, ids);
  });
}

}  // namespace copyplan

#include "copyplan/planner/directory.hpp"

#include <algorithm>

#include "common/room.hpp"
#include "copyplan/planner/planner.hpp"
#include "recorder.hpp"
#include "state/ledger.hpp"
#include "tags/tag_log.hpp"

namespace copyplan {

using detail::BoxList;
using detail::Holders;
using detail::ScheduleAccess;

namespace {

std::pmr::memory_resource* heap() { return std::pmr::new_delete_resource(); }

}  // namespace

struct Directory::Impl {
  Impl(const Shape& shape, Topology links) : topology(std::move(links)), state(shape, heap()) {
    state.topology = &topology;
    state.identity = std::make_shared<detail::Identity>();
  }

  Impl(const Impl& other) : Impl(other.state.shape, other.topology) {
    state.slots = other.state.slots;
    state.placements = other.state.placements;
    state.sets.set_wide(other.state.sets.is_wide());
    state.holders.assign(other.state.holders, [&](Holders set) { return state.sets.adopted(set); });
    free_ids = other.free_ids;
    tags = other.tags;
    if (other.recorder) recorder = std::make_unique<detail::Recorder>(*other.recorder);
  }

  void change(Operation op, ReplicaId replica, const Ranges& ranges) {
    BoxList room;
    ledger.change(op, replica, state.in_window(replica, ranges, room, heap()));
  }

  // Takes from a replica what it holds outside `kept`, unless that would lose elements.
  void shrink(ReplicaId replica, const Region& kept, std::string_view verb) {
    const Region released = difference(Region(state.slot(replica).layout.window()), kept);
    const Holders alone = state.sets.only(replica);
    for (const Box& box : released) {
      state.holders.visit(box, [&](const Box& cell, Holders set) {
        if (set != alone) return;
        throw Error(ErrorCode::sole_holder,
                    detail::text("cannot ", verb, ' ', state.describe(replica), ": it alone holds ",
                                 cell, "; evict or discard that first"),
                    cell);
      });
    }
    ledger.change(Operation::discard, replica, released.boxes());
  }

  void check_origin(const Schedule& schedule) const {
    if (ScheduleAccess::effect(schedule).directory != state.identity) {
      detail::invalid("the schedule was not planned from this directory");
    }
  }

  void check_fresh(const Schedule& schedule) const {
    check_origin(schedule);
    if (ScheduleAccess::effect(schedule).epoch != state.epoch) {
      detail::fail(ErrorCode::stale_schedule,
                   "the schedule was planned before the latest write, evict, discard, drop, resize "
                   "or retract; plan it again");
    }
  }

  void retire(Tag first, Tag last) {
    if (recorder) recorder->note_retired(tags.live_tags(first, last));
    tags.retire(first, last);
  }

  Topology topology;
  detail::State state;
  detail::Ledger ledger{state};
  detail::TagLog tags;
  std::vector<ReplicaId> free_ids;  // Of dropped replicas, as a heap with the lowest on top.
  std::unique_ptr<detail::Recorder> recorder;
};

Directory::Directory(const Shape& shape, Topology topology)
    : impl_(std::make_unique<Impl>(shape, std::move(topology))) {}
Directory::Directory(const Directory& other) : impl_(std::make_unique<Impl>(*other.impl_)) {}
Directory& Directory::operator=(const Directory& other) {
  if (this != &other) impl_ = std::make_unique<Impl>(*other.impl_);
  return *this;
}
Directory::Directory(Directory&&) noexcept = default;
Directory& Directory::operator=(Directory&&) noexcept = default;
Directory::~Directory() = default;

ReplicaId Directory::add_replica(const Replica& replica) {
  detail::State& state = impl_->state;
  std::vector<ReplicaId>& free_ids = impl_->free_ids;
  const bool is_appended = free_ids.empty();
  const ReplicaId id = is_appended ? static_cast<ReplicaId>(state.slots.size()) : free_ids.front();
  detail::check_replica_count(id + std::size_t{1});
  detail::Slot slot{layout_of(shape(), replica), topology().site(replica.memory), true,
                    state.placements + 1, replica.name};
  if (id >= detail::HolderSets::kNarrowLimit && !state.sets.is_wide()) impl_->ledger.widen();
  if (is_appended) state.slots.emplace_back();
  state.slots[id] = std::move(slot);
  try {
    impl_->change(Operation::read, id, replica.valid);
  } catch (...) {
    state.slots[id].in_use = false;
    if (is_appended) state.slots.pop_back();
    throw;
  }
  ++state.placements;
  if (!is_appended) {
    std::ranges::pop_heap(free_ids, std::greater{});
    free_ids.pop_back();
  }
  if (impl_->recorder) impl_->recorder->note_replica(*this, id);
  return id;
}

void Directory::drop(ReplicaId replica) {
  std::vector<ReplicaId>& free_ids = impl_->free_ids;
  detail::make_room(free_ids, free_ids.size() + 1);
  impl_->shrink(replica, {}, "drop");
  impl_->state.slots[replica].in_use = false;
  impl_->tags.forget(replica);
  free_ids.push_back(replica);
  std::ranges::push_heap(free_ids, std::greater{});
  if (impl_->recorder) impl_->recorder->note_drop(replica);
}

void Directory::resize(ReplicaId replica, const Box& window, Pitch pitch) {
  set_layout(replica, Layout(shape(), window, pitch));
}

void Directory::set_layout(ReplicaId replica, const Layout& layout) {
  if (layout.element_bytes() != shape().element_bytes() ||
      !detail::is_inside(layout.window(), shape().whole())) {
    detail::invalid("the layout was made for an array of another shape");
  }
  impl_->shrink(replica, Region(layout.window()), "resize");
  detail::Slot& slot = impl_->state.slots[replica];
  slot.layout = layout;
  slot.placement = ++impl_->state.placements;
  if (impl_->recorder) impl_->recorder->note_replica(*this, replica);
}

Schedule Directory::plan(const Request& request, const Options& options) const {
  return Planner().plan(*this, request, options);
}

void Directory::commit(const Schedule& schedule) {
  impl_->check_fresh(schedule);
  impl_->ledger.commit(schedule);
  if (impl_->recorder)
    impl_->recorder->note_commit(*this, ScheduleAccess::effect(schedule).step.get(), std::nullopt);
}

void Directory::commit(const Schedule& schedule, Tag tag, Dependencies& out) {
  find_dependencies(schedule, out);
  impl_->tags.prepare(schedule, state().slots.size());
  impl_->ledger.commit(schedule);
  impl_->tags.add_prepared(tag);
  if (impl_->recorder)
    impl_->recorder->note_commit(*this, ScheduleAccess::effect(schedule).step.get(), tag);
}

void Directory::find_dependencies(const Schedule& schedule, Dependencies& out) const {
  impl_->check_fresh(schedule);
  impl_->tags.find_dependencies(schedule, out);
}

Schedule Directory::cut_at_producers(const Schedule& schedule) const {
  impl_->check_fresh(schedule);
  Schedule cut = detail::cut_at_producers(schedule, state(), impl_->tags);
  std::shared_ptr<const Step>& recorded = ScheduleAccess::effect(cut).step;
  if (recorded) {
    const auto step = std::make_shared<Step>(*recorded);
    step->cut_at_producers = true;
    recorded = step;
  }
  return cut;
}

void Directory::retire(Tag tag) { impl_->retire(tag, tag); }

void Directory::retire_through(Tag tag) { impl_->retire(0, tag); }

void Directory::retract(const Schedule& schedule) {
  impl_->check_origin(schedule);
  impl_->ledger.retract(schedule);
  if (impl_->recorder) impl_->recorder->note_all_replicas(*this);
}

void Directory::check_placement(const Schedule& schedule) const {
  impl_->check_origin(schedule);
  for (const CopyGroup& group : schedule.groups()) {
    for (const ReplicaId id : {group.from, group.to}) {
      const detail::Slot& slot = state().slots[id];
      if (slot.in_use && slot.placement <= ScheduleAccess::effect(schedule).placements) continue;
      detail::fail(ErrorCode::stale_schedule, "replica ", id,
                   " has been dropped or resized since the schedule was planned; plan it again");
    }
  }
}

void Directory::overwrite(ReplicaId replica, const Ranges& ranges) {
  impl_->change(Operation::overwrite, replica, ranges);
  if (impl_->recorder) impl_->recorder->note_request(replica, ranges, Operation::overwrite);
}

void Directory::discard(ReplicaId replica, const Ranges& ranges) {
  impl_->change(Operation::discard, replica, ranges);
  if (impl_->recorder) impl_->recorder->note_request(replica, ranges, Operation::discard);
}

void Directory::mark_valid(ReplicaId replica, const Ranges& ranges) {
  impl_->change(Operation::read, replica, ranges);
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

}  // namespace copyplan

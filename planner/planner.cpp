#include "copyplan/planner/planner.hpp"

#include "copyplan/planner/directory.hpp"
#include "recorder.hpp"
#include "state/recycler.hpp"
#include "step_planner.hpp"

namespace copyplan {

struct Planner::Impl {
  // Its large tables are written before they are read, so this must not zero them.
  Impl() {}  // NOLINT(modernize-use-equals-default)

  // Builds the state of a stateless plan. No copy leaves the box around the requests, so what
  // lies outside it is checked and then ignored.
  const detail::State& load(const Holdings& holdings, std::span<const Request> requests) {
    detail::check_replica_count(holdings.replicas.size());
    loaded.shape = holdings.shape;
    loaded.topology = &holdings.topology;
    loaded.holders = detail::CellMap(holdings.shape.whole(), &memory);
    loaded.sets.reset(holdings.replicas.size() > detail::HolderSets::kNarrowLimit);
    loaded.slots.resize(holdings.replicas.size());
    for (ReplicaId id = 0; id < holdings.replicas.size(); ++id) {
      const Replica& replica = holdings.replicas[id];
      detail::Slot& slot = loaded.slots[id];
      slot.layout = layout_of(holdings.shape, replica);
      slot.site = holdings.topology.site(replica.memory);
      slot.in_use = true;
      slot.name = replica.name;
    }
    std::optional<Box> bounds;
    for (const Request& request : requests) {
      const BoxSpan boxes = loaded.in_window(request.replica, request.ranges, room, &memory);
      if (!boxes.empty()) bounds = hull(bounds.value_or(boxes[0]), boxes.bounds());
    }
    for (ReplicaId id = 0; id < holdings.replicas.size(); ++id) {
      const BoxSpan valid = loaded.in_window(id, holdings.replicas[id].valid, room, &memory);
      if (bounds)
        loaded.holders.update(meeting(valid, *bounds), detail::Edit::gain(loaded.sets, id));
    }
    return loaded;
  }

  // The boxes that meet `bounds`, which are in normal form.
  BoxSpan meeting(BoxSpan boxes, const Box& bounds) {
    if (boxes.rank() == 1) {
      const std::span all(boxes.axes(0), boxes.size());
      const auto first = std::ranges::upper_bound(all, bounds[0].begin, {}, &Range::end);
      const auto stop =
          std::ranges::lower_bound(first, all.end(), bounds[0].end, {}, &Range::begin);
      return {std::to_address(first), static_cast<std::size_t>(stop - first), 1};
    }
    relevant.clear(boxes.rank());
    for (const Box& box : boxes) {
      if (overlaps(box, bounds)) relevant.push_back(box);
    }
    return relevant.span();
  }

  detail::Recycler memory;
  detail::StepPlanner step{&memory};
  detail::State loaded{Shape(), &memory};
  detail::BoxList room;
  detail::BoxList relevant;
};

Planner::Planner() : impl_(std::make_unique<Impl>()) {}
Planner::Planner(Planner&&) noexcept = default;
Planner& Planner::operator=(Planner&&) noexcept = default;
Planner::~Planner() = default;

void Planner::plan(const Directory& directory, const Request& request, const Options& options,
                   Schedule& out) {
  const detail::State& state = directory.state();
  auto step = directory.is_recording() ? detail::own_step({&request, 1}, false, options) : nullptr;
  impl_->step.plan(state, request, options, out);
  if (step) detail::ScheduleAccess::effect(out).step = std::move(step);
}

void Planner::plan(const Holdings& holdings, const Request& request, const Options& options,
                   Schedule& out) {
  impl_->step.plan(impl_->load(holdings, {&request, 1}), request, options, out);
}

void Planner::plan_together(const Directory& directory, std::span<const Request> reads,
                            const Options& options, Schedule& out) {
  const detail::State& state = directory.state();
  auto step = directory.is_recording() ? detail::own_step(reads, true, options) : nullptr;
  impl_->step.plan_together(state, reads, options, out);
  if (step) detail::ScheduleAccess::effect(out).step = std::move(step);
}

void Planner::plan_together(const Holdings& holdings, std::span<const Request> reads,
                            const Options& options, Schedule& out) {
  impl_->step.plan_together(impl_->load(holdings, reads), reads, options, out);
}

}  // namespace copyplan

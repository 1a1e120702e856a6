#include "copyplan/planner/planner.hpp"

#include "copyplan/planner/directory.hpp"
#include "recorder.hpp"
#include "state/disjoint.hpp"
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
    loaded.holders.reset(holdings.shape.rank());
    loaded.sets.reset(holdings.replicas.size() > detail::HolderSets::kNarrowLimit);
    loaded.slots.resize(holdings.replicas.size());
    for (ReplicaId id = 0; id < holdings.replicas.size(); ++id) {
      const Replica& replica = holdings.replicas[id];
      detail::Slot& slot = loaded.slots[id];
      slot.layout = Layout(holdings.shape, replica.window, replica.pitch);
      slot.site = holdings.topology.site(replica.memory);
      slot.in_use = true;
      slot.name = replica.name;
    }
    Box bounds(0, 0);
    for (const Request& request : requests) {
      loaded.for_each_in_window(request.replica, request.ranges, [&](const Box& box) {
        bounds = bounds.empty() ? box : hull(bounds, box);
      });
    }
    for (ReplicaId id = 0; id < holdings.replicas.size(); ++id) {
      holdings.shape.rank() == 1 ? load_line(id, holdings.replicas[id].valid, bounds[0])
                                 : load_boxes(id, holdings.replicas[id].valid, bounds);
    }
    return loaded;
  }

  void load_line(ReplicaId id, const Ranges& valid, Range bounds) {
    const std::span<const Range> all = loaded.line_in_window(id, valid, line);
    const auto first = std::ranges::upper_bound(all, bounds.begin, {}, &Range::end);
    const std::span inside(
        first, std::ranges::lower_bound(first, all.end(), bounds.end, {}, &Range::begin));
    if (!loaded.sets.is_wide() && loaded.holders.prefers_rebuilding(inside.size())) {
      return loaded.holders.rebuild(inside, ~detail::Holders{0}, loaded.sets.only(id));
    }
    for (const Range range : inside) detail::add_holder(loaded.holders, loaded.sets, range, id);
  }

  void load_boxes(ReplicaId id, const Ranges& valid, const Box& bounds) {
    boxes.clear();
    loaded.for_each_in_window(id, valid, [&](const Box& box) {
      if (overlaps(box, bounds)) boxes.push_back(intersection(box, bounds));
    });
    detail::make_disjoint(boxes, &memory);
    for (const Box& box : boxes) detail::add_holder(loaded.holders, loaded.sets, box, id);
  }

  detail::Recycler memory;
  detail::StepPlanner step{&memory};
  detail::State loaded{Shape(), &memory};
  detail::Line line{&memory};
  std::vector<Box> boxes;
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

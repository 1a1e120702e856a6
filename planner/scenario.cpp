#include "copyplan/planner/scenario.hpp"

#include "common/fail.hpp"

namespace copyplan {

Directory initial_directory(const Scenario& scenario) {
  Directory directory(scenario.shape, scenario.topology);
  for (const Replica& replica : scenario.replicas) directory.add_replica(replica);
  return directory;
}

void plan_step(Planner& planner, const Directory& directory, const Step& step, Schedule& out) {
  if (step.together) {
    planner.plan_together(directory, step.requests, step.options, out);
  } else if (step.requests.size() == 1) {
    planner.plan(directory, step.requests.front(), step.options, out);
  } else {
    detail::invalid("a step that is not `together` has one request, not ", step.requests.size());
  }
  if (step.cut_at_producers) out = directory.cut_at_producers(out);
}

Step place_step(ReplicaId id, Replica replica) {
  return {{{id, {}, Operation::discard}}, false, {}, std::make_shared<Replica>(std::move(replica))};
}

namespace {

void place(Directory& directory, const Step& step) {
  if (!step.placed) return;
  const ReplicaId id = step.requests.front().replica;
  Replica replica = *step.placed;
  replica.name = directory.name(id);
  directory.discard(id, directory.window(id));
  directory.drop(id);
  directory.add_replica(replica);  // It gets the only free id.
}

}  // namespace

void apply(Directory& directory, const Step& step, const Schedule& schedule) {
  for (const CopyGroup& group : schedule.groups()) directory.mark_valid(group.to, group.boxes);
  for (const Request& request : step.requests) {
    if (request.op == Operation::write || request.op == Operation::overwrite) {
      directory.overwrite(request.replica, request.ranges);
    } else if (request.op != Operation::read) {
      directory.discard(request.replica, request.ranges);
    }
  }
  place(directory, step);
}

Outcome play(const Scenario& scenario, const StepVisitor& see, const PlanFunction& plan) {
  Outcome outcome{initial_directory(scenario), std::nullopt};
  Directory& directory = outcome.directory;
  Planner planner;
  Schedule schedule;
  Dependencies dependencies;
  for (std::size_t index = 0; index < scenario.steps.size(); ++index) {
    const Step& step = scenario.steps[index];
    for (const Tag tag : step.retire) directory.retire(tag);
    try {
      if (plan) {
        schedule = plan(directory, step);
      } else {
        plan_step(planner, directory, step, schedule);
      }
    } catch (const Error& error) {
      if (error.code == ErrorCode::invalid_argument) throw;
      outcome.refusal = Refusal{index, error};
      break;
    }
    // A long schedule leaves scratch as large as all that the visitor and the commit then need.
    constexpr std::size_t kLongSchedule = std::size_t{1} << 15;
    if (schedule.size() >= kLongSchedule) planner = Planner();
    see(index, directory, schedule);
    if (plan) {
      apply(directory, step, schedule);
      continue;
    }
    if (step.tag) {
      directory.commit(schedule, *step.tag, dependencies);
    } else {
      directory.commit(schedule);
    }
    place(directory, step);
  }
  return outcome;
}

}  // namespace copyplan

#include "copyplan/planner/scenario.hpp"

#include "copyplan/detail/fail.hpp"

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
}

Outcome play(const Scenario& scenario, const StepVisitor& see) {
  Outcome outcome{initial_directory(scenario), std::nullopt};
  Planner planner;
  Schedule schedule;
  for (std::size_t step = 0; step < scenario.steps.size(); ++step) {
    try {
      plan_step(planner, outcome.directory, scenario.steps[step], schedule);
    } catch (const Error& error) {
      if (error.code == ErrorCode::invalid_argument) throw;
      outcome.refusal = Refusal{step, error};
      break;
    }
    see(step, outcome.directory, schedule);
    outcome.directory.commit(schedule);
  }
  return outcome;
}

}  // namespace copyplan

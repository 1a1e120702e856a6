#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "copyplan/planner/directory.hpp"
#include "copyplan/planner/planner.hpp"

namespace copyplan {

/// One request, or several reads that are planned together.
struct Step {
  std::vector<Request> requests;
  bool together = false;
  Options options{};
  /// With this, the step's one request discards nothing, and then its replica is defined anew.
  std::shared_ptr<const Replica> placed{};
  std::vector<Tag> retire{};  ///< Tags that are retired before the step.
  std::optional<Tag> tag{};   ///< What the step is committed with.
  bool cut_at_producers = false;
};

/// The step that gives a replica another memory, window, pitch and contents. It keeps its name.
Step place_step(ReplicaId id, Replica replica);

/// An array, its replicas and a list of steps: what a scenario file holds.
struct Scenario {
  std::string note{};
  Shape shape{};
  Topology topology{};
  std::vector<Replica> replicas{};  ///< A request names one by its place in this list.
  std::vector<Step> steps{};
};

/// The directory before the first step.
Directory initial_directory(const Scenario& scenario);

void plan_step(Planner& planner, const Directory& directory, const Step& step, Schedule& out);

/// Changes a directory as a step does whose schedule, one of your own, is safe.
void apply(Directory& directory, const Step& step, const Schedule& schedule);

struct Refusal {
  std::size_t step;
  Error error;
};

struct Outcome {
  Directory directory;  ///< The state after the last step done.
  std::optional<Refusal> refusal;
};

/// Sees each step's schedule, and the directory before that schedule is committed.
using StepVisitor =
    std::function<void(std::size_t step, const Directory& before, const Schedule& schedule)>;

/// A planner of your own. It refuses a step by throwing `Error`.
using PlanFunction = std::function<Schedule(const Directory& before, const Step& step)>;

/// Plans and commits the steps in order, until one is refused. By default our planner plans them.
Outcome play(const Scenario& scenario, const StepVisitor& see, const PlanFunction& plan = {});

}  // namespace copyplan

#include <future>

#include "copyplan/planner.hpp"
#include "copyplan/testing/generate.hpp"

#include "support/allocations.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

// Scenarios of every kind and scale; one in nine has more than 64 replicas at times.
Scenario scenario_for(std::uint64_t seed) {
  const auto kind = static_cast<testing::Kind>(seed % testing::kKinds);
  const Index scale = seed % 5 != 0 ? 1 : kind == testing::Kind::line ? (Index{1} << 32) + 1 : 1001;
  return testing::generate(
      seed, {.kind = kind, .max_replicas = seed % 9 == 0 ? 100U : 6U, .scale = scale});
}

bool same_holdings(const Directory& directory, const std::vector<Replica>& replicas) {
  return std::ranges::all_of(directory.replicas(), [&](ReplicaId id) {
    return directory.valid_region(id) == Region(replicas[id].valid);
  });
}

void plan_stateless(Planner& planner, const Holdings& holdings, const Step& step, Schedule& out) {
  step.together ? planner.plan_together(holdings, step.requests, step.options, out)
                : planner.plan(holdings, step.requests[0], step.options, out);
}

TEST_CASE("every schedule is safe, the same without a directory, and committed as it says") {
  Planner planner;
  Schedule stateless;
  std::size_t copies = 0;
  for (std::uint64_t seed = 0; seed < 3000; ++seed) {
    CAPTURE(seed);
    const Scenario scenario = scenario_for(seed);
    Directory model = initial_directory(scenario);
    const Outcome outcome =
        play(scenario, [&](std::size_t index, const Directory& before, const Schedule& schedule) {
          const Step& step = scenario.steps[index];
          const std::optional<Violation> violation =
              verify(before, step.requests, step.options, schedule);
          CHECK((violation ? violation->message : "") == "");
          const std::vector<Replica> replicas = model.snapshot();
          plan_stateless(planner, {scenario.shape, scenario.topology, replicas}, step, stateless);
          CHECK((stateless == schedule));
          apply(model, step, schedule);
          copies += schedule.size();
        });
    CHECK(same_holdings(outcome.directory, model.snapshot()));
    if (outcome.refusal && outcome.refusal->error.code == ErrorCode::cap_exceeded) {
      Step retry = scenario.steps[outcome.refusal->step];
      retry.options.max_ranges = kNoCap;
      retry.options.max_copies = outcome.refusal->error.least_copies;
      CHECK_NOTHROW(plan_step(planner, outcome.directory, retry, stateless));
      retry.options.max_ranges = outcome.refusal->error.least_ranges;
      retry.options.max_copies = kNoCap;
      CHECK_NOTHROW(plan_step(planner, outcome.directory, retry, stateless));
    }
  }
  CHECK(copies > 10'000);
}

TEST_CASE("idle replicas past the 64th change no optimal cost") {
  const auto costs_of = [](const Scenario& scenario) {
    std::vector<double> costs;
    static_cast<void>(play(scenario, [&](std::size_t, const Directory&, const Schedule& schedule) {
      costs.push_back(schedule.cost_ns());
    }));
    return costs;
  };
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    CAPTURE(seed);
    Scenario scenario =
        testing::generate(seed, {.kind = testing::Kind::line, .with_options = false});
    const std::vector<double> narrow = costs_of(scenario);
    scenario.replicas.resize(70);
    CHECK(costs_of(scenario) == narrow);
  }
}

TEST_CASE("once warm, planning allocates nothing, with a directory or without") {
  for (std::uint64_t seed = 0; seed < 600; ++seed) {
    CAPTURE(seed);
    const Scenario scenario = scenario_for(seed);
    Planner planner;
    Schedule reused;
    play(scenario, [&](std::size_t index, const Directory& before, const Schedule& /*schedule*/) {
      const std::vector<Replica> replicas = before.snapshot();
      const auto plan_both_ways = [&] {
        plan_step(planner, before, scenario.steps[index], reused);
        plan_stateless(planner, {scenario.shape, scenario.topology, replicas},
                       scenario.steps[index], reused);
      };
      plan_both_ways();
      plan_both_ways();
      CHECK(allocations::during(plan_both_ways) == 0);
    });
  }
}

TEST_CASE("whichever allocation fails, the directory and the schedule stay as they were") {
  for (std::uint64_t seed = 0; seed < 240; ++seed) {
    CAPTURE(seed);
    const Scenario scenario = scenario_for(seed);
    Directory directory(scenario.shape, scenario.topology);
    Schedule schedule;
    const auto fail_each = [&](const auto& call) {
      const std::vector<Replica> replicas = directory.snapshot();
      const Schedule before = schedule;  // NOLINT(performance-unnecessary-copy-initialization)
      for (std::uint64_t successes = 0;; successes += 1 + successes / 40) {
        try {
          const allocations::Failure failure(successes, seed / 4 % 2 == 0);
          return call();
        } catch (const std::bad_alloc&) {
          REQUIRE((schedule == before));
          REQUIRE(directory.replicas().size() <= replicas.size());
          if (replicas.size() < 10 || successes % 8 == 0)
            REQUIRE(same_holdings(directory, replicas));
        }
      }
    };
    for (const Replica& replica : scenario.replicas) {
      const std::size_t count = directory.replicas().size();
      count < 6 || count == 64 ? fail_each([&] { directory.add_replica(replica); })
                               : void(directory.add_replica(replica));
    }
    Planner planner;
    const Outcome outcome =
        play(scenario, [&](std::size_t index, const Directory&, const Schedule& expected) {
          fail_each([&] { plan_step(planner, directory, scenario.steps[index], schedule); });
          CHECK((schedule == expected));
          fail_each([&] { directory.commit(schedule); });
        });
    CHECK(same_holdings(directory, outcome.directory.snapshot()));
    if (!schedule.empty()) fail_each([&] { directory.retract(schedule); });
  }
}

TEST_CASE("several threads plan from one directory at once") {
  for (std::uint64_t seed = 0; seed < 48; ++seed) {
    const Scenario scenario = scenario_for(seed);
    play(scenario, [&](std::size_t index, const Directory& before, const Schedule& expected) {
      std::array<std::future<bool>, 3> threads;
      for (std::future<bool>& thread : threads) {
        thread = std::async(std::launch::async, [&] {
          Planner planner;
          Schedule schedule;
          for (int i = 0; i < 5; ++i) plan_step(planner, before, scenario.steps[index], schedule);
          return schedule == expected;
        });
      }
      for (std::future<bool>& thread : threads) CHECK(thread.get());
    });
  }
}

}  // namespace
}  // namespace copyplan

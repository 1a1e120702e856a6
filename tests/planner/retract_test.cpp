#include "copyplan/testing/generate.hpp"
#include "planner/trio.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

using enum Operation;

std::vector<Region> holdings_of(const Directory& directory) {
  std::vector<Region> regions;
  for (const ReplicaId id : directory.replicas()) regions.push_back(directory.valid_region(id));
  return regions;
}

TEST_CASE("retracting newest first restores each earlier state") {
  std::size_t retracted = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    const Scenario scenario =
        testing::generate(seed, {.kind = static_cast<testing::Kind>(seed % testing::kKinds),
                                 .max_replicas = seed % 15 == 0 ? 80U : 6U});
    Directory directory = initial_directory(scenario);
    std::vector<std::pair<std::vector<Region>, Schedule>> done;
    Planner planner;
    for (Step step : scenario.steps) {
      step.options = {.uninitialized = Uninitialized::skip};
      Schedule schedule;
      try {
        plan_step(planner, directory, step, schedule);
      } catch (const Error&) {
        continue;
      }
      done.emplace_back(holdings_of(directory), schedule);
      directory.commit(schedule);
    }
    for (; !done.empty(); done.pop_back(), ++retracted) {
      directory.retract(done.back().second);
      REQUIRE((holdings_of(directory) == done.back().first));
    }
  }
  CHECK(retracted > 1000);
}

TEST_CASE_FIXTURE(Trio, "retracting a read also takes what it bridged, which it may have spoilt") {
  run({a, {{10, 20}, {90, 100}}});
  directory.retract(run({a, {0, 50}}, {.max_copies = 1}));
  CHECK(directory.valid(a) == range_set({90, 100}));
  CHECK(directory.valid(cpu) == range_set({0, 100}));
}

TEST_CASE_FIXTURE(Trio, "a retraction leaves alone what has been settled since") {
  const Schedule failed = run({a, {0, 50}});
  SUBCASE("written by the destination") { directory.overwrite(a, {10, 20}); }
  SUBCASE("copied by the caller") { directory.mark_valid(a, {10, 20}); }
  SUBCASE("written elsewhere and read again") {
    directory.overwrite(cpu, {10, 20});
    run({a, {10, 20}});
  }
  SUBCASE("discarded and read again") {
    directory.discard(a, {10, 20});
    run({a, {10, 20}});
  }
  directory.retract(failed);
  CHECK(directory.valid(a) == range_set({10, 20}));
}

TEST_CASE_FIXTURE(Trio, "retracting an evict gives back all but what has been written since") {
  run({a, {0, 50}, write});
  const Schedule eviction = run({a, {0, 100}, evict});
  run({b, {0, 10}});
  SUBCASE("at once") {
    directory.retract(eviction);
    CHECK(directory.valid(a) == range_set({0, 50}));
    CHECK(directory.valid(b).empty());
  }
  SUBCASE("after a later write") {
    directory.overwrite(b, {0, 10});
    directory.retract(eviction);
    CHECK(directory.valid(a) == range_set({10, 50}));
    CHECK(directory.valid(b) == range_set({0, 10}));
  }
  CHECK(directory.valid(cpu) == range_set({50, 100}));
}

TEST_CASE_FIXTURE(
    Trio, "an old holder that has since been given the failed write's values gets nothing back") {
  const Schedule failed = run({a, {0, 50}, write});
  SUBCASE("it has read them") { run({cpu, {0, 20}}); }
  SUBCASE("it has read them, and they were then passed on") {
    run({cpu, {0, 20}});
    run({b, {0, 20}});
  }
  directory.retract(failed);
  CHECK(directory.valid(cpu) == range_set({20, 100}));
  CHECK(directory.valid(a).empty());
  CHECK(directory.valid(b).empty());
}

TEST_CASE_FIXTURE(Trio, "retracting oldest first never revives what a failed copy was to write") {
  const Schedule first = run({a, {0, 50}, write});
  const Schedule second = run({b, {0, 50}, write});
  directory.retract(first);
  directory.retract(second);
  CHECK(directory.valid(a).empty());
  CHECK(directory.valid(b).empty());
}

TEST_CASE_FIXTURE(Trio, "only a committed schedule is retracted, and only once") {
  const Schedule unused = directory.plan({a, {0, 50}});
  const Schedule used = run({a, {0, 50}});
  CHECK_REFUSED(stale_schedule, "not committed", directory.retract(unused));
  directory.retract(used);
  run({a, {0, 50}});
  CHECK_REFUSED(stale_schedule, "retracted already", directory.retract(used));
  CHECK(directory.valid(a) == range_set({0, 50}));
}

TEST_CASE_FIXTURE(Trio, "a replica that reuses an id neither loses nor gains by a retraction") {
  run({b, {0, 50}});
  const Schedule failed = run({a, {0, 50}, write});
  directory.drop(b);
  const ReplicaId other = directory.add_replica({.memory = gpu(5)});
  directory.retract(failed);
  CHECK(directory.holders({0, 50}) == std::vector{cpu});

  const Schedule old = run({other, {0, 100}});
  directory.drop(other);
  directory.overwrite(directory.add_replica({}), {0, 100});
  CHECK_REFUSED(stale_schedule, "dropped or resized", directory.retract(old));
  CHECK(directory.holds(other, {0, 100}));
}

TEST_CASE_FIXTURE(Trio, "a directory remembers 1,024 changes, and says when it has forgotten") {
  const Schedule oldest = run({b, {0, 10}});
  for (int i = 0; i < 3000; ++i) directory.overwrite(cpu, {90, 100});
  const Schedule recent = run({a, {0, 10}, write});
  for (int i = 0; i < 1023; ++i) directory.overwrite(cpu, {90, 100});
  directory.retract(recent);
  CHECK(directory.holders({0, 10}) == std::vector{cpu, b});
  CHECK_REFUSED(stale_schedule, "older than", directory.retract(oldest));
}

TEST_CASE("past 64 replicas a write can be retracted after unused sets have been freed") {
  Directory directory(Shape({100}, 1));
  for (std::uint32_t i = 0; i < 100; ++i)
    directory.add_replica({.memory = gpu(i), .valid = {0, i % 2}});
  const std::vector<ReplicaId> before = directory.holders({0, 1});
  const Schedule schedule = directory.plan({0, {0, 1}, write});
  directory.commit(schedule);
  for (Index at = 1; at < 20; ++at) {
    for (Index i = 0; i < 50; ++i)
      directory.mark_valid(static_cast<ReplicaId>((at + i) % 100), {at, at + 1});
  }
  directory.retract(schedule);
  CHECK(directory.holders({0, 1}) == before);
}

}  // namespace
}  // namespace copyplan

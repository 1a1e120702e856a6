#include "copyplan/dryrun/dump.hpp"

#include <nlohmann/json.hpp>
#include <sstream>

#include "copyplan/dryrun/finish.hpp"
#include "copyplan/dryrun/readable.hpp"
#include "copyplan/testing/generate.hpp"
#include "copyplan/testing/reshard.hpp"
#include "support/allocations.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

std::string dumped(const Scenario& scenario, Format format) {
  std::ostringstream out;
  dump(scenario, format, out);
  return out.str();
}

// The second replica lacks every other stretch of ten elements, `count` in all.
Scenario striped(Index count, const std::string& name = "a", const Options& options = {}) {
  std::vector<Range> held;
  for (Index i = 0; i < count; ++i) held.push_back({20 * i + 10, 20 * i + 20});
  const Shape shape({20 * count}, 4);
  return {.shape = shape,
          .replicas = {{.name = "host", .valid = shape.whole()},
                       {.name = name, .memory = gpu(0), .valid = held}},
          .steps = {{{{1, shape.whole()}}, false, options}}};
}

TEST_CASE("the text says what is copied and why, what a cap cost and what was saved") {
  CHECK(dumped(striped(3, "a", {.max_copies = 2}), Format::text) ==
        R"(step 0: read a: 2 copies, 160 B, 5.00 us, optimal
  #  from  to  range     bytes     cost  why
  0  host  a   [0, 10)    40 B  2.50 us  only holder
  1  host  a   [20, 50)  120 B  2.50 us  only holder; bridges 40 B to fit the caps
  link          copies  bytes     cost
  host -> gpu0       2  160 B  5.00 us
  the caps cost +40 B and -2.50 us: 2 copies in 1 round, against 3 without them
  saves 80 B (33.3%) over copying the whole window

total: 1 step, 2 copies, 160 B, 5.00 us
)");
  CHECK(readable_bytes(1536 << 20) == "1.50 GiB");
  CHECK(readable_time(12'345'678) == "12.3 ms");
}

TEST_CASE("a joint step shows its finish, a bound and the busiest memory") {
  const Scenario scenario = testing::generate(testing::Resharding{
      .shape = {1000, 1000}, .element_bytes = 1, .from = {2, 1}, .to = {1, 1}, .gpus_per_node = 2});
  CHECK(mentions(dumped(scenario, Format::text),
                 "finishes in 50.0 us, and no schedule in less than 42.5 us; "
                 "gpu2 is busiest: it receives for 50.0 us"));
  const auto step = nlohmann::json::parse(dumped(scenario, Format::json))["steps"][0];
  CHECK(step["finish_bound_ns"] == 42'500);
  CHECK(step["busiest"] == nlohmann::json{{"memory", "gpu2"}, {"receiving_ns", 50'000}});
}

TEST_CASE("no schedule finishes before the bound, and the timing is the planner's") {
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    const Scenario scenario = testing::generate(
        seed, {.kind = testing::Kind::route, .scale = seed % 2 == 0 ? 1U : 1001U});
    play(scenario, [&](std::size_t index, const Directory& before, const Schedule& schedule) {
      CHECK(timing_of(before, schedule).finish_ns == doctest::Approx(schedule.finish_ns()));
      CHECK(finish_bound_ns(before, scenario.steps[index]) <= schedule.finish_ns() * 1.000001);
    });
  }
}

TEST_CASE("names stay text in every format") {
  const std::string name = "<b>\"&\\N\n\x1b\xc3\xa9";
  const Scenario scenario = striped(1, name);
  CHECK(nlohmann::json::parse(dumped(scenario, Format::json))["steps"][0]["copies"][0]["to"] ==
        name);
  CHECK(mentions(
      nlohmann::json::parse(dumped(scenario, Format::trace))["traceEvents"].back()["name"], name));
  CHECK(mentions(dumped(scenario, Format::text), "<b>\"&\\N\\n\\x1b\xc3\xa9"));
  CHECK(mentions(dumped(scenario, Format::dot), R"(<b>\"&amp;\\N\\n\\x1b)"));
  CHECK(mentions(dumped(scenario, Format::svg), R"(&lt;b&gt;"&amp;\N\n\x1b)"));
}

TEST_CASE("the timeline ends where the schedules say, and every format takes every scenario") {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    const Scenario scenario =
        testing::generate(seed, {.kind = static_cast<testing::Kind>(seed % testing::kKinds)});
    double finish_ns = 0;
    const Outcome outcome = play(scenario, [&](std::size_t, const Directory&, const Schedule& s) {
      finish_ns += s.finish_ns();
    });
    double end_us = 0;
    const nlohmann::json trace = nlohmann::json::parse(dumped(scenario, Format::trace));
    for (const auto& event : trace["traceEvents"])
      end_us = std::max(end_us, event.value("ts", 0.0) + event.value("dur", 0.0));
    CHECK(std::abs(1000 * end_us - finish_ns) < 1);
    for (const Format format : {Format::text, Format::dot, Format::svg}) {
      CHECK(mentions(dumped(scenario, format), "refused (") == outcome.refusal.has_value());
    }
  }
}

TEST_CASE("pictures stay small at 10,000 copies") {
  const Scenario scenario = striped(10'000, "a", {.max_copies = 7, .overflow = Overflow::rounds});
  CHECK(dumped(scenario, Format::dot).size() < 20'000);
  CHECK(dumped(scenario, Format::svg).size() < 200'000);
}

TEST_CASE("a dry run of a terabyte allocates no data") {
  const Shape shape({Index{1} << 40}, 1);
  const Scenario scenario{.shape = shape,
                          .replicas = {{.valid = shape.whole()}, {.memory = gpu(0)}},
                          .steps = {{{{1, shape.whole()}}}}};
  const std::int64_t before = allocations::live_bytes();
  allocations::take_peak();
  CHECK(mentions(dumped(scenario, Format::text), "#0    #1  [0, 1099511627776)  1.00 TiB"));
  CHECK(allocations::take_peak() - before < 2 << 20);
}

TEST_CASE("a live directory's schedule can be dumped, and a failed write is an error") {
  const Scenario scenario = striped(2);
  const Directory directory = initial_directory(scenario);
  const Schedule schedule = directory.plan(scenario.steps[0].requests[0]);
  std::ostringstream out;
  dump(directory, scenario.steps[0], schedule, Format::text, out);
  CHECK(out.str() == dumped(scenario, Format::text));
  const Directory other(directory.shape());
  CHECK_THROWS_AS(dump(other, scenario.steps[0], schedule, Format::text, out), Error);
  CHECK_THROWS_AS(dump(directory, Step{}, schedule, Format::text, out), Error);
  out.setstate(std::ios::badbit);
  CHECK_THROWS_AS(dump(scenario, Format::json, out), std::ios_base::failure);
}

}  // namespace
}  // namespace copyplan

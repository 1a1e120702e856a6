// Every schedule is safe, moves the right bytes, and comes again from a recording.

#include "copyplan/planner.hpp"
#include "copyplan/backends/mock.hpp"
#include "copyplan/testing/generate.hpp"
#include "copyplan/testing/model.hpp"
#include "target.hpp"

namespace copyplan::fuzz {

void run(std::span<const std::uint8_t> input) {
  testing::Random random(input);
  const auto kind = static_cast<testing::Kind>(random.below(testing::kKinds));
  const Index scale =
      random.pick<Index>({1, 1, kind == testing::Kind::line ? Index{1} << 52 : 50'001});
  const Scenario scenario =
      testing::generate(random, {kind, random.pick({4U, 12U, 12U, 80U}), 16, true, scale});

  Directory live = initial_directory(scenario);
  live.start_recording();
  Planner planner;
  std::vector<Schedule> schedules;
  play(scenario, [&](std::size_t index, const Directory& before, const Schedule& schedule) {
    const Step& step = scenario.steps[index];
    const auto violation = verify(before, step.requests, step.options, schedule);
    require(!violation, violation ? violation->message : "");
    plan_step(planner, live, step, schedules.emplace_back());
    live.commit(schedules.back());
  });
  play(live.recording(),
       [&](std::size_t index, const Directory& /*before*/, const Schedule& schedule) {
         require(schedule == schedules.at(index), "the recording replays to another schedule");
       });
  if (scale > 1) return;
  MockBackend mock({.seed = input.size()});
  const auto mismatch = testing::run(scenario, mock).mismatch;
  require(!mismatch, mismatch.value_or(""));
}

}  // namespace copyplan::fuzz

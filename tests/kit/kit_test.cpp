#include "copyplan/backends/mock.hpp"
#include "copyplan/planner.hpp"
#include "support/conformance.hpp"

namespace copyplan {
namespace {

// Copies at once, but loses the last byte of a transfer of 37 bytes or of many rows.
class Lossy final : public Backend {
 public:
  [[nodiscard]] Topology topology() const override { return Topology({{host(), host(), 1, 1}}); }
  [[nodiscard]] Storage allocate(Memory memory, std::uint64_t bytes) override {
    return mock_.allocate(memory, bytes);
  }
  void deallocate(const Storage& storage) noexcept override { mock_.deallocate(storage); }

 private:
  void enqueue(std::span<const Transfer> transfers, Stream /*stream*/) override {
    for (const Transfer& transfer : transfers) {
      transfer.for_each_block([&](const Block& block) {
        const bool loses = block.bytes == 37 || transfer.shape.runs() > 99;
        std::copy_n(transfer.source(block.from), block.bytes - loses, transfer.target(block.to));
      });
    }
  }

  MockBackend mock_;
};

TEST_CASE("the conformance suite and the model both catch a backend that loses a byte") {
  Lossy lossy;
  CHECK(std::ranges::any_of(testing::check_backend(lossy), [](const auto& result) {
    return mentions(result.failure, "is wrong");
  }));
  const Scenario scenario{.shape = Shape({50}, 1),
                          .replicas = {{.valid = {0, 50}}, {.name = "b"}},
                          .steps = {{{{1, {3, 40}}}}}};
  CHECK(testing::run(scenario, lossy).mismatch ==
        "after step 0, replica \"b\" holds a wrong value at [39, 40)");
  CHECK_REFUSED(invalid_argument, "the data has 2 bytes",
                testing::run(scenario, lossy, {.data = std::array<std::byte, 2>{}}));
}

TEST_CASE("a seed gives the same numbers and scenario everywhere") {
  CHECK(testing::Random(0)() == 0xe220a8397b1dcdaf);
  const Scenario scenario = testing::generate(7);
  CHECK(scenario.shape == testing::generate(7).shape);
  CHECK_REFUSED(invalid_argument, "max_replicas", testing::generate(1, {.max_replicas = 1}));
}

TEST_CASE("shrinking leaves only what the failure needs") {
  const auto relays = [](const Scenario& scenario) {
    bool found = false;
    play(scenario, [&](std::size_t, const Directory&, const Schedule& schedule) {
      for (std::size_t i = 0; i < schedule.size(); ++i) found |= !schedule.after(i).empty();
    });
    return found;
  };
  int shrunk = 0;
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    const Scenario scenario =
        testing::generate(seed, {.kind = testing::Kind::route, .scale = 1000});
    if (!relays(scenario)) continue;
    const Scenario small = testing::shrink(scenario, relays);
    CHECK(relays(small));
    CHECK(small.replicas.size() <= 4);
    CHECK(small.steps.size() <= 2);
    ++shrunk;
  }
  CHECK(shrunk > 5);
  CHECK_REFUSED(invalid_argument, "does not fail", testing::shrink({}, relays));
}

TEST_CASE("shrinking a tensor keeps only the axes and strides that the failure needs") {
  const auto has_deep_copy = [](const Scenario& scenario) {
    bool found = false;
    play(scenario, [&](std::size_t, const Directory&, const Schedule& schedule) {
      for (const Copy& copy : schedule) found |= copy.dims >= 3;
    });
    return found;
  };
  int shrunk = 0;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const Scenario scenario = testing::generate(seed, {.kind = testing::Kind::tensor});
    if (scenario.shape.rank() < 5 || !has_deep_copy(scenario)) continue;
    const Scenario small = testing::shrink(scenario, has_deep_copy);
    CHECK(has_deep_copy(small));
    CHECK(small.shape.rank() < scenario.shape.rank());
    CHECK(small.replicas.size() <= 3);
    ++shrunk;
  }
  CHECK(shrunk > 2);
}

TEST_CASE("a live directory's recording replays to the same schedules, and runs") {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    testing::Random random(seed);
    const Scenario script =
        testing::generate(random, {.kind = static_cast<testing::Kind>(seed % testing::kKinds),
                                   .max_replicas = seed % 11 == 0 ? 90U : 6U});
    Directory live(script.shape, script.topology);
    const Schedule too_early = (live.add_replica(script.replicas[0]), live.plan({0, {}}));
    live.start_recording();
    live.commit(too_early);
    for (const Replica& replica : std::span(script.replicas).subspan(1)) live.add_replica(replica);
    Planner planner;
    std::vector<Schedule> schedules;
    for (const Step& step : script.steps) {
      const ReplicaId some = live.add_replica({.memory = gpu(1)});
      try {
        Schedule schedule;
        plan_step(planner, live, step, schedule);
        live.commit(schedule);
        if (!schedule.empty()) schedules.push_back(schedule);
        if (random.percent(20)) live.retract(schedule);
        if (random.percent(20)) live.resize(1, script.shape.whole());
        if (random.percent(20)) live.overwrite(0, live.valid_boxes(1));
        if (random.percent(20)) live.mark_valid(0, live.valid_boxes(1));
      } catch (const Error& error) {
        REQUIRE(error.code != ErrorCode::invalid_argument);
      }
      live.discard(some, script.shape.whole());
      live.drop(some);
    }
    std::vector<Schedule> replayed;
    const Outcome outcome =
        play(live.recording(), [&](std::size_t, const Directory&, const Schedule& schedule) {
          if (!schedule.empty()) replayed.push_back(schedule);
        });
    CHECK(!outcome.refusal);
    CHECK((replayed == schedules));
    MockBackend mock;
    CHECK(!testing::run(live.recording(), mock).mismatch);
  }
  CHECK_REFUSED(invalid_argument, "not recording", Directory(Shape()).recording());
}

}  // namespace
}  // namespace copyplan

#include "copyplan/backends/mock.hpp"

#include "copyplan/backends/bind.hpp"
#include "copyplan/backends/measure.hpp"
#include "kit/rig.hpp"
#include "support/allocations.hpp"
#include "support/conformance.hpp"

namespace copyplan {
namespace {

using Call = MockBackend::Call;
using Fault = MockBackend::Fault;

TEST_CASE("the mock conforms, and leaks nothing") {
  MockBackend mock;
  check_conformance(mock);
  CHECK(mock.counters().allocations == 0);
  CHECK(mock.counters().registrations == 0);
}

TEST_CASE("every schedule runs right on the mock, in shuffled order") {
  MockBackend mock;
  check_scenarios(mock, 700);
}

TEST_CASE("work runs late, and in any order that the waits allow") {
  std::set<std::string> orders;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    MockBackend mock({.seed = seed});
    const OwnedStream first(mock, gpu(0));
    const OwnedStream second(mock, gpu(0));
    std::string order;
    mock.launch(first, [&] { order += 'a'; });
    const Fence after_a = mock.fence(first);
    mock.launch(first, [&] { order += 'b'; });
    mock.launch(second, [&] { order += 'x'; });
    mock.wait(second, after_a);
    mock.launch(second, [&] { order += 'y'; });
    CHECK(order == "");
    CHECK(mock.counters().queued == 4);
    mock.synchronize(second);
    orders.insert(order);
    mock.drain();
  }
  CHECK((orders == std::set<std::string>{"abxy", "axby", "axy", "axyb", "xaby", "xay", "xayb"}));
}

TEST_CASE("the mock refuses what a GPU would punish") {
  MockBackend mock({.topology = Topology({{host(), gpu(0), 1, 1}}), .capacity = {{gpu(0), 100}}});
  const OwnedStorage device(mock, gpu(0), 64);
  std::array<std::byte, 65> bytes{};
  const Storage cpu{host(), bytes.data(), 64};
  const std::array twice{Transfer(cpu, device), Transfer(cpu, device)};
  CHECK_REFUSED(out_of_memory, "gpu0", mock.allocate(gpu(0), 37));
  CHECK_REFUSED(no_route, "from gpu0 to host", mock.copy({device, cpu}));
  CHECK_REFUSED(overlap, "twice", mock.copy(twice, Checks::none));
  CHECK_REFUSED(invalid_argument, "not allocated in gpu0",
                mock.copy({cpu, {gpu(0), &bytes[64], 1}, Block{0, 0, 1}}));
  CHECK_REFUSED(invalid_argument, "is in gpu0", mock.copy({cpu, {gpu(1), device.get().data, 64}}));
  CHECK_REFUSED(invalid_argument, "passes the end",
                mock.copy({cpu, {gpu(0), device.get().data, 65}}));
  CHECK_REFUSED(invalid_argument, "already pinned", mock.register_host(device));
  CHECK_REFUSED(invalid_argument, "whole number",
                mock.fill({device, 0, {7}, {}, std::span(bytes).first(2)}, {}));
  CHECK_REFUSED(invalid_argument, "reaches byte 66",
                mock.fill({device, 60, {6}, {}, std::span(bytes).first(2)}, {}));
  const Stream gone = OwnedStream(mock, gpu(0));
  CHECK_REFUSED(invalid_argument, "destroyed", mock.submit({cpu, device}, gone));
  CHECK_REFUSED(invalid_argument, "not one of this backend's",
                mock.wait({}, MockBackend().fence({})));
  CHECK(mock.counters().submissions == 0);
}

TEST_CASE("an injected failure strikes at once, or later with bytes partly written") {
  MockBackend mock;
  const OwnedStream stream(mock, gpu(0));
  std::vector<char> from(100, 'x');
  std::vector<char> to(100, '.');
  const Transfer transfer({host(), from.data(), 100}, {host(), to.data(), 100});
  mock.inject([](Call call) { return call == Call::submit ? Fault::now : Fault::none; });
  CHECK_REFUSED(backend_failure, "injected", mock.submit(transfer, stream));
  mock.synchronize(stream);
  CHECK(std::ranges::count(to, 'x') == 0);

  mock.inject([](Call call) { return call == Call::submit ? Fault::later : Fault::none; });
  mock.submit(transfer, stream);
  const Fence failed = mock.fence(stream);
  mock.wait({}, failed);
  CHECK_REFUSED(backend_failure, "after submission", mock.synchronize({}));
  CHECK_REFUSED(backend_failure, "after submission", failed.ready());
  CHECK(std::ranges::count(to, 'x') == 50);
  CHECK_NOTHROW(mock.synchronize(stream));
}

TEST_CASE("whichever backend call fails, retracting loses no data and a retry works") {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    const Scenario scenario =
        testing::generate(seed, {.kind = testing::Kind::route, .with_options = false});
    MockBackend mock({.seed = seed});
    std::vector<OwnedStorage> storage;
    std::vector<Placement> placements;
    for (const Replica& replica : scenario.replicas) {
      const Layout layout = layout_of(scenario.shape, replica);
      placements.push_back({storage.emplace_back(mock, replica.memory, layout.bytes()), layout});
    }
    Directory directory = initial_directory(scenario);
    Planner planner;
    Schedule schedule;
    for (const Step& step : scenario.steps) {
      for (int failing = 0;; ++failing) {
        plan_step(planner, directory, step, schedule);
        directory.commit(schedule);
        if (schedule.empty()) break;
        mock.inject([&, calls = 0](Call) mutable {
          return calls++ != failing / 2 ? Fault::none
                 : failing % 2 == 0     ? Fault::now
                                        : Fault::later;
        });
        try {
          submit(mock, schedule, placements, {});
          mock.synchronize({});
          break;
        } catch (const Error&) {
          directory.retract(schedule);
        }
        for (const Copy& copy : schedule) CHECK(!directory.holds(copy.to, copy.range));
        directory.for_each_cell(scenario.shape.whole(),
                                [](const Box&, auto holders) { CHECK(!holders.empty()); });
      }
    }
  }
}

TEST_CASE("binding makes a wave of each level of waits, and pipelines long relays") {
  constexpr Index kSize = 64 << 20;
  Directory directory(Shape({kSize}, 1),
                      Topology({{gpu(0), host(), 1, 1}, {host(), gpu(1), 1, 1}}));
  std::vector<Placement> placements;
  std::array<char, 3> never_touched{};
  for (const Memory memory : {host(), gpu(0), gpu(1)}) {
    placements.push_back({{memory, &never_touched.at(placements.size()), kSize},
                          directory.layout(directory.add_replica({.memory = memory}))});
  }
  directory.overwrite(1, {0, kSize});
  BoundSchedule bound;
  const Schedule small = directory.plan({2, {{0, 10}, {20, 30}}});
  bound.add(small, placements);
  CHECK(bound.waves() == 2);
  CHECK(bound.wave(0)[0].blocks.size() == 2);
  CHECK(allocations::during([&] { bound.clear(), bound.add(small, placements); }) == 0);

  bound.clear();
  bound.add(directory.plan({2, {0, kSize}}, {.max_copy_bytes = kSize / 8}), placements);
  CHECK(bound.waves() == 9);
  CHECK(bound.wave(4).size() == 2);

  placements[2].storage.bytes = 29;
  CHECK_REFUSED(invalid_argument, "do not hold [20, 30)", bound.add(small, placements));
  CHECK_REFUSED(invalid_argument, "replica 2 has no storage",
                bound.add(small, std::span(placements).first(2)));
}

TEST_CASE("binding gives each round a wave, and checks a box up to its last byte") {
  Directory directory(Shape({4, 10}, 2));
  directory.add_replica({.valid = directory.shape().whole()});
  directory.add_replica({.memory = gpu(0)});
  std::array<char, 2> never_touched{};
  std::array placements{Placement{{host(), &never_touched.front(), 80}, directory.layout(0)},
                        Placement{{gpu(0), &never_touched.back(), 80}, directory.layout(1)}};
  const Schedule columns =
      directory.plan({1, {Box{{0, 4}, {0, 1}}, Box{{0, 4}, {4, 5}}, Box{{0, 4}, {9, 10}}}},
                     {.max_copies = 2, .overflow = Overflow::rounds});
  BoundSchedule bound;
  bound.add(columns, placements);
  REQUIRE(bound.waves() == 2);
  CHECK(bound.wave(0).size() == 2);
  CHECK(bound.wave(1).size() == 1);

  placements[1].storage.bytes = 79;
  CHECK_REFUSED(invalid_argument, "79 bytes of replica 1", bound.add(columns, placements));
}

TEST_CASE("a backend's links can be measured") {
  MockBackend mock({.topology = Topology({{host(), gpu(0), 1, 1}})});
  const std::vector<Link> links = measure_links(mock);
  REQUIRE(links.size() == 1);
  CHECK_NOTHROW(Topology{links});
  CHECK(mock.counters().allocations == 0);
}

TEST_CASE("a fence since a position neither misses a failure nor hides it") {
  MockBackend mock;
  const std::uint64_t before = mock.position({});
  mock.launch({}, [] { throw Error(ErrorCode::backend_failure, "a bad kernel"); });
  const std::uint64_t after = mock.position({});
  CHECK_REFUSED(backend_failure, "a bad kernel", mock.fence_since({}, before).wait());
  CHECK_REFUSED(backend_failure, "a bad kernel", mock.synchronize({}));
  CHECK_REFUSED(backend_failure, "a bad kernel", mock.fence_since({}, before).wait());
  CHECK_NOTHROW(mock.fence_since({}, after).wait());
}

TEST_CASE("freeing idle storage runs no queued work") {
  MockBackend mock;
  mock.launch({}, [] {});
  mock.deallocate_idle(mock.allocate_pooled(gpu(0), 8));
  CHECK(mock.counters().queued == 1);
  CHECK(mock.counters().allocations == 0);
}

}  // namespace
}  // namespace copyplan

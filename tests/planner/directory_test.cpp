#include "planner/trio.hpp"
#include "support/allocations.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

using enum Operation;

TEST_CASE_FIXTURE(Trio, "a write inside an earlier write does not hide the rest of it") {
  CHECK(run({a, {0, 100}, overwrite}).empty());
  CHECK(run({a, {40, 60}, write}).empty());
  CHECK(directory.valid(cpu).empty());
  CHECK(run({cpu, {0, 100}}).bytes() == 400);
}

TEST_CASE_FIXTURE(Trio, "a partial download leaves the rest dirty") {
  run({a, {0, 100}, write});
  run({cpu, {0, 50}});
  CHECK(directory.stale(cpu) == range_set({50, 100}));
  CHECK(directory.holders({0, 50}) == std::vector{cpu, a});
  CHECK(directory.holders({0, 51}) == std::vector{a});
  CHECK(!directory.holds(cpu, {{0, 1}, {60, 61}}));
}

TEST_CASE_FIXTURE(Trio, "one written element is all that is valid or written back") {
  directory.overwrite(a, {7, 8});
  CHECK(directory.valid(a) == range_set({7, 8}));
  CHECK(run({a, {0, 100}, evict}).bytes() == 4);
  CHECK(directory.valid(a).empty());
  CHECK(directory.valid(cpu) == range_set({0, 100}));
}

TEST_CASE_FIXTURE(Trio, "an empty range copies nothing and splits nothing") {
  CHECK(run({a, {50, 50}, write}).empty());
  CHECK(run({a, {}}).empty());
  CHECK(directory.valid_boxes(cpu).size() == 1);
}

TEST_CASE_FIXTURE(Trio, "a schedule is stale after any loss, but not after a read") {
  const Schedule planned = directory.plan({a, {0, 50}});
  bool is_stale = true;
  SUBCASE("write") { run({b, {0, 1}, write}); }
  SUBCASE("overwrite") { directory.overwrite(cpu, {0, 1}); }
  SUBCASE("discard") { directory.discard(cpu, {0, 1}); }
  SUBCASE("evict") { run({b, {0, 1}, evict}); }
  SUBCASE("drop") { directory.drop(a); }
  SUBCASE("resize") { directory.resize(a, {10, 20}); }
  SUBCASE("retract") { directory.retract(run({b, {0, 1}})); }
  SUBCASE("read") { is_stale = run({b, {0, 9}}).empty(); }
  if (is_stale) {
    CHECK_REFUSED(stale_schedule, "plan it again", directory.commit(planned));
  } else {
    directory.commit(planned);
    CHECK(directory.holds(a, {0, 50}));
  }
}

TEST_CASE_FIXTURE(Trio, "only this directory's own schedules are committed") {
  const Trio other;
  Schedule edited = directory.plan({a, {0, 5}});
  edited.add({});
  const std::vector<Replica> replicas = directory.snapshot();
  for (const Schedule& foreign : {other.directory.plan({a, {0, 5}}), edited, Schedule(),
                                  plan({directory.shape(), {}, replicas}, {a, {0, 5}})}) {
    CHECK_REFUSED(invalid_argument, "not planned from this directory", directory.commit(foreign));
  }
}

TEST_CASE_FIXTURE(Trio, "two evictions cannot each rely on the other's copy") {
  run({a, {0, 50}, write});
  run({b, {0, 50}});
  const Schedule first = directory.plan({a, {0, 50}, evict});
  const Schedule second = directory.plan({b, {0, 50}, evict});
  directory.commit(first);
  CHECK_REFUSED(stale_schedule, "evict", directory.commit(second));
  CHECK(run({b, {0, 50}, evict}).bytes() == 200);
}

TEST_CASE_FIXTURE(Trio, "a sole holder is neither dropped nor shrunk, unless discarded") {
  run({a, {20, 30}, write});
  CHECK(error_of(ErrorCode::sole_holder, [&] { directory.drop(a); }).range == Box(20, 30));
  CHECK_REFUSED(sole_holder, "cannot resize replica \"a\"", directory.resize(a, {25, 100}));
  run({a, {0, 100}});
  directory.resize(a, {10, 40});
  CHECK(directory.valid(a) == range_set({10, 40}));
  run({a, {10, 40}, discard});
  directory.drop(a);
  CHECK(directory.replicas() == std::vector{cpu, b});
  CHECK_REFUSED(uninitialized, "[20, 30)", run({cpu, {0, 100}}));
  CHECK_REFUSED(invalid_argument, "no replica 1", directory.valid(a));
  CHECK_REFUSED(invalid_argument, "outside",
                directory.add_replica({.window = {0, 5}, .valid = {{0, 2}, {4, 6}}}));
  CHECK(directory.add_replica({}) == a);
  CHECK(directory.valid(a).empty());
}

TEST_CASE("past 64 replicas the holders stay, and sets that nothing uses are freed") {
  Directory directory(Shape({200}, 1));
  for (std::uint32_t i = 0; i < 200; ++i)
    directory.add_replica({.memory = gpu(i), .valid = {{i, i + 1}, {0, 1}}});
  CHECK(directory.holders({0, 1}).size() == 200);
  CHECK(directory.holders({63, 64}) == std::vector<ReplicaId>{63});
  const std::int64_t before = allocations::live_bytes();
  for (ReplicaId i = 0; i < 20'000; ++i) {
    directory.overwrite(i % 199, {5, 6});
    directory.mark_valid(i % 197, {5, 6});
  }
  CHECK(allocations::live_bytes() - before < 100'000);
  CHECK(directory.plan({199, {0, 200}}).size() == 198);
}

TEST_CASE("the most replicas work, and one more is refused") {
  constexpr auto kCount = static_cast<ReplicaId>(kMaxReplicas);
  Directory directory(Shape({kCount}, 1));
  for (ReplicaId id = 0; id < kCount; ++id) {
    const Range window{id == 0 ? 0 : id - 1, id + 1};
    directory.add_replica({.memory = gpu(id), .window = window, .valid = {id, id + 1}});
  }
  CHECK_REFUSED(too_large, "262144 replicas", directory.add_replica({}));
  const Schedule schedule = directory.plan({kCount - 1, {kCount - 2, kCount}});
  CHECK(schedule[0] == Copy{kCount - 2, kCount - 1, {kCount - 2, kCount - 1}, 1, 0, 1});
  directory.commit(schedule);
  CHECK(directory.holders({kCount - 2, kCount - 1}) == std::vector{kCount - 2, kCount - 1});
  for (const ReplicaId id : {70'000U, 5U, 200'000U}) {
    directory.discard(id, directory.window(id));
    directory.drop(id);
  }
  CHECK(directory.add_replica({}) == 5);
  CHECK(directory.add_replica({}) == 70'000);
}

TEST_CASE("a copy of a directory holds the same, and goes its own way") {
  for (const ReplicaId replicas : {3U, 200U}) {
    std::optional<Directory> first(std::in_place, Shape({50, 50}, 1));
    for (ReplicaId id = 0; id < replicas; ++id) {
      first->add_replica({.valid = Box{{id % 40, 50}, {0, 1 + id % 7}}});
    }
    const std::vector<ReplicaId> holders = first->holders({{45, 46}, {0, 1}});
    const Schedule planned = first->plan({2, Box{{0, 50}, {0, 1}}});
    Directory second = *first;
    CHECK_REFUSED(invalid_argument, "not planned from", second.commit(planned));
    first->overwrite(1, first->shape().whole());
    first.reset();
    CHECK(second.holders({{45, 46}, {0, 1}}) == holders);
    CHECK(second.plan({2, Box{{0, 50}, {0, 1}}}) == planned);
  }
}

TEST_CASE("a schedule is refused by a later directory at the same address") {
  std::optional<Trio> trio(std::in_place);
  const Schedule old = trio->run({trio->a, {0, 100}, write});
  trio.emplace();
  CHECK_REFUSED(invalid_argument, "not planned from", trio->directory.commit(old));
  CHECK_REFUSED(invalid_argument, "not planned from", trio->directory.retract(old));
  CHECK_REFUSED(invalid_argument, "not planned from", trio->directory.check_placement(old));
  CHECK(trio->directory.holds(trio->cpu, {0, 100}));
}

TEST_CASE_FIXTURE(Trio, "a schedule is for its replicas as they were placed") {
  const Schedule schedule = run({a, {50, 60}});
  directory.resize(b, {0, 10});
  CHECK_NOTHROW(directory.check_placement(schedule));
  SUBCASE("resized") { directory.resize(a, {40, 100}); }
  SUBCASE("given other strides") {
    directory.set_layout(cpu, Layout::with_strides(directory.shape(), {}, {8}));
  }
  SUBCASE("replaced by its like") {
    directory.drop(a);
    directory.add_replica({.memory = gpu(0)});
  }
  CHECK_REFUSED(stale_schedule, "dropped or resized", directory.check_placement(schedule));
}

}  // namespace
}  // namespace copyplan

#include "copyplan/planner/scenario.hpp"
#include "copyplan/testing/random.hpp"
#include "runtime/fixture.hpp"

namespace copyplan {
namespace {

template <class A>
concept Writable = requires(A array) { array.write(host(), {0, 1}); };
static_assert(Writable<Array<int>> && !Writable<Array<const int>>);
static_assert(!std::is_copy_constructible_v<Array<int>> && !std::is_copy_assignable_v<Array<int>> &&
              std::is_trivially_copyable_v<View<int, 3>>);

TEST_CASE_FIXTURE(OnMock, "replicas cover only what is used, and only what is stale is copied") {
  bump(gpu(0), {100, 200}, stream);
  CHECK(runtime.used_bytes(gpu(0)) == 400);
  bump(gpu(0), {120, 130}, stream);
  CHECK(link(host(), gpu(0)) == LinkCounters{1, 400, 0});
  CHECK(at(125) == 2125);
  CHECK(link(gpu(0), host()).bytes == 4);
  static_cast<void>(x.overwrite(gpu(1), {500, 900}, stream));
  CHECK(link(host(), gpu(1)).copies == 0);
  x.discard({500, 900});
  CHECK_REFUSED(uninitialized, "[500, 501) of \"x\" has no contents", at(500));
  x.flush();
  CHECK(link(gpu(1), host()).copies == 0);
  CHECK(data[199] == 1199);
  CHECK_REFUSED(invalid_argument, "outside \"x\"", at(1000));
  CHECK_NOTHROW(static_cast<void>(x.write(gpu(2), {7, 7})));
  CHECK(x.holdings().size() == 3);
}

TEST_CASE_FIXTURE(OnMock, "overlapping replicas are combined, and distant ones are not") {
  bump(gpu(0), {0, 100}, stream);
  bump(gpu(0), {150, 250}, stream);
  bump(gpu(0), {900, 1000}, stream);
  bump(gpu(0), {90, 160}, other);
  const std::vector<Holding> holdings = x.holdings();
  CHECK(std::ranges::count(holdings, Box(0, 250), &Holding::window) == 1);
  CHECK(runtime.used_bytes(gpu(0)) == 4 * 350);
  CHECK(link(host(), gpu(0)).bytes == 4 * 350);
  CHECK(at(95) == 2095);
}

TEST_CASE("reads and writes are ordered by range across streams, however late they run") {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    OnMock on({.seed = seed});
    int seen = 0;
    on.bump(gpu(0), {0, 100}, on.stream);
    {
      const auto in = on.x.read(gpu(0), {50, 51}, on.other);
      on.mock.launch(on.other, [&seen, view = in.view()] { seen = view[50]; });
    }
    on.bump(gpu(0), {40, 60}, on.stream);
    on.bump(gpu(1), {0, 200}, on.other);
    on.x.write(host(), {150, 151})(150) += 5;
    on.bump(gpu(2), {100, 200}, {});
    CHECK(on.at(50) == 3050);
    CHECK(on.at(150) == 2155);
    CHECK(seen == 1050);
  }
}

TEST_CASE("disjoint work is not serialised, and the host waits only for what it needs") {
  int overtaken = 0;  // Stays zero if the second stream or the host waits for the first kernel.
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    OnMock on({.seed = seed});
    on.x.prefetch(gpu(0), on.x.whole(), on.stream);
    on.runtime.synchronize();
    bool has_run = false;
    {
      const auto slow = on.x.write(gpu(0), {{0, 100}, {900, 1000}}, on.stream);
      on.mock.launch(on.stream, [&] { has_run = true; });
    }
    on.bump(gpu(0), {100, 900}, on.other);
    CHECK(on.at(500) == 1500);
    overtaken += !has_run;
    on.mock.drain();
  }
  CHECK(overtaken > 25);
}

TEST_CASE_FIXTURE(OnMock, "lists conflict exactly where they share an element, in 1D and in 2D") {
  Array<int, 2> grid(runtime, {30, 4});
  testing::Random random(1);
  int conflicts = 0;
  for (int round = 0; round < 500; ++round) {
    std::array<std::vector<Range>, 2> lines;
    std::array<std::vector<Box>, 2> boxes;
    for (std::size_t side = 0; side < 2; ++side) {
      for (std::uint64_t left = random.between(1, 5); left > 0; --left) {
        const Index row = random.below(27);
        const Index column = random.below(4);
        lines[side].push_back({row, row + random.between(1, 3)});
        boxes[side].emplace_back(lines[side].back(), Range{column, column + 1});
      }
    }
    const auto check = [&](auto& array, const auto& lists) {
      bool meet = false;
      for (const auto& a : lists[0]) {
        for (const auto& b : lists[1]) meet |= overlaps(a, b);
      }
      const auto first = array.overwrite(host(), lists[0]);
      if (meet) {
        ++conflicts;
        CHECK_REFUSED(conflict, "still open", array.overwrite(host(), lists[1]));
      } else {
        CHECK_NOTHROW(static_cast<void>(array.overwrite(host(), lists[1])));
      }
    };
    check(x, lines);
    check(grid, boxes);
  }
  CHECK((conflicts > 200 && conflicts < 800));
}

TEST_CASE_FIXTURE(OnMock, "only the changed rows of a table travel, whatever their order") {
  Array<int, 2> table(runtime, data.data(), {500, 2});
  std::vector<Box> rows;
  for (Index i = 0; i < 200; ++i)
    rows.emplace_back(Range{i * 74 % 500, i * 74 % 500 + 1}, Range{0, 2});
  static_cast<void>(table.read(gpu(0), table.whole(), stream));
  {
    const auto changed = table.overwrite(host(), rows);
    for (const Box& row : rows) changed(row[0].begin, 0) = changed(row[0].begin, 1) = -1;
  }
  const auto all = table.read(gpu(0), table.whole(), stream);
  mock.drain();
  CHECK(std::equal(data.begin(), data.end(), &all(0, 0)));
  CHECK(link(host(), gpu(0)).copies == 1 + 200);
  CHECK(link(host(), gpu(0)).bytes == 4000 + 200 * 8);
  CHECK_REFUSED(invalid_argument, "Box{{0, 5}, {0, 9}}", table.read(host(), {{0, 1}, {0, 2}}));
}

TEST_CASE("bridged elements are ordered too, and those of an open access are left alone") {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    OnMock on({.seed = seed});
    on.x = Array<int>(on.runtime, on.data.data(), {1000}, {.goal = Goal::time});
    on.x.prefetch(gpu(0), on.x.whole(), on.stream);
    static_cast<void>(on.x.write(host(), {{0, 10}, {20, 30}, {40, 50}}));
    const auto open = on.x.read(gpu(0), {12, 14}, on.other);
    static_cast<void>(on.x.read(gpu(0), {0, 50}, on.stream));
    CHECK(on.link(host(), gpu(0)) == LinkCounters{3, 4160, 0});
    on.x.overwrite(host(), {35, 36})(35) = -1;  // The bridge reads this.
    CHECK(on.mock.counters().queued == 0);
  }
}

TEST_CASE_FIXTURE(OnMock, "a conflict with an open access is an error, and readers share") {
  auto reader = x.read(gpu(0), {0, 100}, stream);
  const auto second = x.read(host(), {90, 110});
  CHECK_REFUSED(conflict, "[0, 100) in gpu0 that is still open",
                x.overwrite(gpu(1), {{10, 11}, {500, 600}}));
  CHECK_REFUSED(conflict, "still open", x.discard({0, 1}));
  CHECK_REFUSED(conflict, "relies on", x.evict(gpu(0)));
  CHECK_REFUSED(conflict, "resized", x.resize({5}, data.data()));
  CHECK_REFUSED(conflict, "still open",
                access(stream, x.reading(gpu(0), {200, 300}), x.writing(gpu(1), {299, 400})));
  reader.close();
  const auto writer = x.write(host(), {0, 90});
  CHECK_REFUSED(conflict, "still open", x.flush());
  CHECK_REFUSED(conflict, "still open", x.prefetch(gpu(0), {0, 1}));
}

TEST_CASE_FIXTURE(OnMock, "the accesses of one launch go out as one submission") {
  const std::vector<double> constants(64, 2.5);
  Array<const double, 2> table(runtime, constants.data(), {8, 8});
  Array<int> y(runtime, {10});
  {
    const auto [a, b, c, d] =
        access(stream, x.reading(gpu(0), {0, 10}), x.reading(gpu(1), {5, 20}),
               table.reading(gpu(0), Box{{2, 4}, {3, 6}}), y.overwriting(gpu(0), {0, 1}));
    CHECK(mock.counters().submissions == 1);
    mock.launch(stream, [p = a.view(), q = b.view(), r = c.view(), out = d.view()] {
      out[0] = p[9] + q[19] + static_cast<int>(2 * r(3, 5));
    });
  }
  CHECK(y.read(host(), {0, 1})(0) == 33);
  Array<int> foreign(Runtime(mock), {1});
  CHECK_REFUSED(invalid_argument, "one runtime",
                access(stream, x.reading(host(), {0, 1}), foreign.overwriting(host(), {0, 1})));
}

TEST_CASE("an array of its own stages through the host where GPUs have no link") {
  std::vector<Link> links;
  for (const Memory memory : {gpu(0), gpu(1)})
    links.insert(links.end(), {{host(), memory, 1, 1}, {memory, host(), 1, 1}});
  OnMock on({.topology = Topology(links)});
  on.x = Array<int>(on.runtime, {1000});
  {
    const auto out = on.x.overwrite(gpu(0), {0, 2}, on.stream);
    on.mock.launch(on.stream, [view = out.view()] { view[0] = view[1] = 7; });
  }
  CHECK(on.runtime.used_bytes(host()) == 0);
  on.bump(gpu(0), {1, 2}, on.stream);
  on.bump(gpu(1), {0, 2}, on.other);
  CHECK(on.at(1) == 2007);
}

TEST_CASE_FIXTURE(OnMock, "an exception that abandons an overwrite leaves the old values") {
  x.prefetch(gpu(0), {0, 100}, stream);
  try {
    const auto out = x.overwrite(gpu(0), {0, 100}, stream);
    mock.launch(stream, [view = out.view()] { view[5] = -1; });
    throw std::runtime_error("abandoned");
  } catch (const std::runtime_error&) {
    bump(gpu(0), {0, 100}, other);
  }
  CHECK(at(5) == 1005);
}

TEST_CASE_FIXTURE(OnMock, "results arrive at destruction, also those of an access that is open") {
  {
    Array<int> moved = std::move(x);
    const auto out = moved.write(gpu(0), {0, 10}, stream);
    mock.launch(stream, [view = out.view()] { view[3] = 42; });
    moved = Array<int>(runtime, {1});
    CHECK(data[3] == 42);
    mock.launch(stream, [view = out.view()] { view[3] = 43; });
  }
  mock.drain();
  CHECK(data[3] == 42);
  CHECK(runtime.used_bytes(gpu(0)) == 0);
  CHECK_REFUSED(invalid_argument, "moved from", x.flush());
  CHECK_REFUSED(invalid_argument, "null", Array<int>(runtime, nullptr, {1}));
}

TEST_CASE_FIXTURE(OnMock, "resizing keeps the contents") {
  Array<int, 2> grid(runtime, {4, 4});
  {
    const auto out = grid.overwrite(gpu(0), Box{{1, 3}, {1, 4}}, stream);
    mock.launch(stream, [view = out.view()] { view(2, 2) = 22; });
  }
  grid.resize({9, 3});
  CHECK(grid.read(host(), Box{{1, 3}, {1, 3}})(2, 2) == 22);
  CHECK_REFUSED(uninitialized, "no contents", grid.read(host(), Box{{3, 4}, {0, 1}}));

  bump(gpu(0), {0, 10}, stream);
  std::vector<int> larger(2000, -1);
  CHECK_REFUSED(invalid_argument, "needs new memory", x.resize({2000}));
  x.resize({1000});
  x.resize({2000}, larger.data());
  CHECK(at(9) == 1009);
  CHECK(at(1000) == -1);
  x = Array<int>(runtime, {1});
}

TEST_CASE_FIXTURE(OnMock, "a recording replays without a backend to the same copies") {
  runtime.set_budget(gpu(0), 1500);
  x.start_recording();
  for (Index i = 0; i < 40; ++i)
    bump(gpu(i % 3 == 0 ? 1 : 0), {i * 37 % 800, i * 37 % 800 + 150}, stream);
  x.flush();
  LinkCounters replayed;
  CHECK(!play(x.recording(), [&](std::size_t, const Directory&, const Schedule& schedule) {
           replayed.copies += schedule.size(), replayed.bytes += schedule.bytes();
         }).refusal);
  LinkCounters live;
  for (const auto& [ends, counters] : runtime.counters())
    live.copies += counters.copies, live.bytes += counters.bytes;
  CHECK(replayed == live);
}

TEST_CASE_FIXTURE(OnMock, "a resize never drops a recording") {
  Array<int> own(runtime, {10});
  own.start_recording();
  CHECK_THROWS_AS(own.resize({20}), Error);
  CHECK(own.recording().shape.whole() == own.whole());
  own.stop_recording();
  own.resize({20});
  CHECK(own.whole().size() == 20);
  CHECK_THROWS_AS(static_cast<void>(own.recording()), Error);
}

TEST_CASE("a long history of distinct ranges stays ordered and bounded") {
  OnMock on;
  on.x.prefetch(gpu(0), on.x.whole(), on.stream);
  for (Index i = 0; i < 12'000; ++i)
    on.bump(gpu(0), {i * 7 % 1000, i * 7 % 1000 + 1}, i % 3 == 0 ? on.stream : on.other);
  CHECK(on.mock.counters().queued < 9000);
  on.x.flush();
  CHECK(on.data[993] == 12'993);
}

TEST_CASE("the oldest of many pending writes is still waited for") {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    OnMock on({.seed = seed});
    on.x.prefetch(gpu(0), on.x.whole(), on.stream);
    on.runtime.synchronize();
    for (Index i = 0; i < 100; ++i) on.bump(gpu(0), {i, i + 1}, on.stream);
    CHECK(on.at(20) == 1020);
  }
}

TEST_CASE_FIXTURE(OnMock, "reads of one launch that share a replica copy each element once") {
  x.prefetch(gpu(0), x.whole(), stream);
  x.write(host(), {0, 30})(15) = -1;
  int seen = 0;
  {
    const auto [a, b] = access(stream, x.reading(gpu(0), {0, 20}), x.reading(gpu(0), {10, 30}));
    mock.launch(stream, [&seen, p = a.view(), q = b.view()] { seen = p[15] + q[29]; });
  }
  runtime.synchronize();
  CHECK(seen == 28);
  CHECK(link(host(), gpu(0)) == LinkCounters{2, 4120, 0});
}

TEST_CASE("where failures are lasting, only finished work is forgotten") {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    OnLikeCuda on({.seed = seed});
    on.x.prefetch(gpu(0), on.x.whole(), on.stream);
    for (Index i = 0; i < 300; ++i) {
      on.bump(gpu(0), {i, i + 1}, i % 2 == 0 ? on.stream : on.other);
      if (i == 20) on.mock.drain();
    }
    for (Index i = 0; i < 300; i += 25) CHECK(on.at(i) == static_cast<int>(i) + 1000);
  }
}

}  // namespace
}  // namespace copyplan

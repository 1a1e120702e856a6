#include "support/brute_force.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

// The host holds all but `islands` single elements, which replica 1 holds alone. Replica 2 is
// empty.
Directory with_islands(Index islands) {
  Directory directory(Shape({2 * islands + 1}, 4));
  directory.add_replica({.name = "host", .valid = directory.shape().whole()});
  directory.add_replica({.name = "a", .memory = gpu(0)});
  directory.add_replica({.name = "b", .memory = gpu(1)});
  for (Index i = 0; i < islands; ++i) directory.overwrite(1, {2 * i + 1, 2 * i + 2});
  return directory;
}

std::vector<Range> short_ranges(testing::Random& random, Index size, std::uint64_t most) {
  std::vector<Range> ranges(random.below(most + 1));
  for (Range& range : ranges) {
    range.begin = random.below(size);
    range.end = std::min(size, range.begin + random.between(1, 4));
  }
  return ranges;
}

TEST_CASE("the solver finds what brute force finds, or refuses with the least caps") {
  testing::Random random(1);
  Planner planner;
  int refusals = 0;
  for (int round = 0; round < 6000; ++round) {
    CAPTURE(round);
    const Index size = random.between(4, 20);
    const Shape shape({size}, random.pick<Index>({1, 100, 50'000, Index{1} << 40}));
    std::vector<Replica> replicas(random.pick<std::size_t>({2, 3, 4, 5, 7, 11}));
    std::vector<Link> links;
    for (std::uint32_t i = 0; i < replicas.size(); ++i) {
      replicas[i] = {.memory = gpu(i), .valid = short_ranges(random, size, 6)};
      links.push_back({gpu(i), gpu(0), random.pick({0.0, 3.0, 2500.0, 9000.0}),
                       random.pick({0.5, 12.0, 1500.0})});
    }
    if (random.percent(60)) replicas[1].valid = shape.whole();
    const Topology topology(links);
    const Holdings holdings{shape, topology, replicas};
    const Request request{
        0, random.percent(60) ? Ranges(shape.whole()) : short_ranges(random, size, 6)};
    const Options options{.goal = random.pick({Goal::bytes, Goal::time, Goal::copies}),
                          .max_ranges = random.percent(45) ? random.between(1, 3) : kNoCap,
                          .max_copies = random.percent(45) ? random.between(1, 6) : kNoCap,
                          .overfetch = random.percent(30),
                          .keep = short_ranges(random, size, random.percent(30) ? 2 : 0),
                          .uninitialized = Uninitialized::skip};
    BruteForce brute(holdings, request, options);
    if (const auto best = brute.best(options.max_copies, options.max_ranges)) {
      const Schedule schedule = planner.plan(holdings, request, options);
      const BruteForce::Score ours = BruteForce::score_of(schedule, options.goal);
      CHECK(schedule.optimal());
      CHECK(ours.first == best->first);
      CHECK(std::abs(ours.cost - best->cost) <= 0.1 + 1e-7 * best->cost);
      CHECK(!verify(holdings, request, options, schedule));
    } else {
      const Error error = error_of(ErrorCode::cap_exceeded, [&] {
        static_cast<void>(planner.plan(holdings, request, options));
      });
      CHECK((brute.best(error.least_copies) && !brute.best(error.least_copies - 1)));
      CHECK(
          (brute.best(kNoCap, error.least_ranges) && !brute.best(kNoCap, error.least_ranges - 1)));
      ++refusals;
    }
  }
  CHECK(refusals > 300);
}

TEST_CASE("a request is gathered from several holders, with offsets in each one's window") {
  Directory directory(Shape({1000}, 4));
  const ReplicaId cpu = directory.add_replica({.valid = {{0, 200}, {600, 1000}}});
  const ReplicaId a =
      directory.add_replica({.memory = gpu(0), .window = {100, 700}, .valid = {200, 600}});
  const ReplicaId b = directory.add_replica({.memory = gpu(1), .window = {50, 1000}});
  const Schedule schedule = directory.plan({b, {{300, 1000}, {50, 400}, {70, 70}}});
  REQUIRE(schedule.size() == 3);
  CHECK(schedule[0] == Copy{cpu, b, {50, 200}, 200, 0, 600});
  CHECK(schedule[1] == Copy{a, b, {200, 600}, 400, 600, 1600});
  CHECK(schedule[2] == Copy{cpu, b, {600, 1000}, 2400, 2200, 1600});
  CHECK(schedule.bytes() == 3800);
  CHECK(schedule.cost_ns() == doctest::Approx(7500 + 2200 / 50.0 + 1600 / 200.0));
  CHECK(schedule.finish_ns() == schedule.cost_ns());
  CHECK(schedule.is_flat());
}

TEST_CASE("a schedule from one source is one group, and reads like any other") {
  Directory directory(Shape({100}, 4));
  directory.add_replica({});
  const ReplicaId from = directory.add_replica({.window = {10, 90}, .valid = {10, 90}});
  const ReplicaId to =
      directory.add_replica({.memory = gpu(0), .window = {20, 100}, .valid = {40, 50}});
  const Request read{to, {{20, 30}, {30, 70}}};
  const std::vector<Copy> expected{{from, to, {20, 40}, 40, 0, 80},
                                   {from, to, {50, 70}, 160, 120, 80}};
  Schedule schedule = Planner().plan_together(directory, {&read, 1});
  REQUIRE(schedule.groups().size() == 1);
  const Region region = schedule.region(schedule.group(0));
  CHECK(region == Region(Ranges{{20, 40}, {50, 70}}));
  CHECK(region.boxes().axes(0) == schedule.boxes().axes(0));
  CHECK(schedule.bytes() == 160);
  CHECK(schedule.cost_ns() == doctest::Approx(2 * 2500 + 160 / 50.0));
  CHECK(schedule.rounds() == 1);
  CHECK(std::vector(schedule.begin(), schedule.end()) == expected);
  CHECK(std::ranges::equal(schedule.round(0), expected));
  CHECK(schedule.round(1).empty());
  std::vector<Copy> room;
  CHECK(std::ranges::equal(schedule.as_array(room), expected));

  Schedule own;
  for (const Copy& copy : expected) own.add(copy);
  CHECK(own == schedule);
  directory.commit(schedule);
  CHECK(directory.valid_boxes(to) == std::vector<Box>{{20, 70}});
  CHECK(directory.valid_boxes(0).empty());

  schedule.add({from, to, {80, 90}, 280, 240, 40});
  CHECK(region.size() == 2);
  CHECK(schedule.size() == 3);
  CHECK(schedule[1] == expected[1]);
}

TEST_CASE("a long list means its union, in any order and however it is passed") {
  testing::Random random(2);
  for (int round = 0; round < 200; ++round) {
    std::vector<Range> ranges = short_ranges(random, 3000, 600);
    RangeSet expected;
    for (const Range range : ranges) expected.add(range);
    if (round % 4 == 1) ranges.assign(expected.begin(), expected.end());
    if (round % 4 == 2) ranges.push_back({5000, 5000});
    const std::vector<Box> boxes(ranges.begin(), ranges.end());
    for (const Ranges& list :
         {Ranges(ranges), Ranges(std::span(ranges)), Ranges(std::span(boxes))}) {
      Directory directory(Shape({3000}, 1));
      directory.add_replica({.valid = {0, 3000}});
      directory.overwrite(directory.add_replica({}), list);
      REQUIRE(directory.valid(1) == expected);
      REQUIRE(directory.stale(0) == expected);
      CHECK(directory.holds(1, list));
      CHECK(directory.holds(0, {0, 3000}) == expected.empty());
    }
  }
}

TEST_CASE("a fault at the end of a long, ordered list is refused, and nothing changes") {
  Directory directory = with_islands(100);
  std::vector<Range> ranges;
  for (Index i = 0; i < 100; ++i) ranges.push_back({2 * i, 2 * i + 1});
  ranges.push_back({200, 202});
  CHECK_REFUSED(invalid_argument, "[200, 202) lies outside", directory.overwrite(2, ranges));
  ranges.back() = {201, 200};
  CHECK_REFUSED(invalid_argument, "ends before it begins", directory.overwrite(2, ranges));
  CHECK(directory.valid(2).empty());
}

TEST_CASE("sizes up to 2^63 on the slowest link are exact") {
  constexpr Index kSize = kByteLimit - 1;
  const Shape shape({kSize}, 1);
  const Topology slow({{host(), gpu(0), 1e12, 1e-6}});
  const std::array replicas{
      Replica{.valid = {0, kSize}},
      Replica{.memory = gpu(0), .valid = {{5, 9}, {kSize / 2, kSize / 2 + 1}}}};
  const Schedule schedule = plan({shape, slow, replicas}, {1, {0, kSize}}, {.max_copies = 2});
  CHECK(schedule.bytes() == kSize - 4);
  CHECK(schedule.cost_ns() == doctest::Approx(0x1p63 * 1e6));
}

TEST_CASE("33 copies fit a cap of 33, and 35 are refused or take two rounds") {
  const Options caps{.max_ranges = 10, .max_copies = 33};
  CHECK(with_islands(16).plan({2, {0, 33}}, caps).size() == 33);
  const Directory directory = with_islands(17);
  const Error error = error_of(ErrorCode::cap_exceeded,
                               [&] { static_cast<void>(directory.plan({2, {0, 35}}, caps)); });
  CHECK(error.least_copies == 35);
  CHECK(error.least_ranges == 1);
  const Schedule rounds =
      directory.plan({2, {0, 35}}, {.max_copies = 33, .overflow = Overflow::rounds});
  CHECK(rounds.rounds() == 2);
  CHECK(rounds[32].round == 0);
  CHECK(rounds[33].round == 1);
}

TEST_CASE("touching copies count as one range of a round, from its first copy on") {
  const Schedule schedule =
      with_islands(5).plan({2, {{0, 3}, {4, 7}}}, {.max_ranges = 1, .overflow = Overflow::rounds});
  REQUIRE(schedule.size() == 6);
  for (std::size_t i = 0; i < 6; ++i) CHECK(schedule[i].round == i / 3);
}

TEST_CASE("only a cap or a goal bridges, the shortest gaps first, and never what is kept") {
  Directory directory(Shape({100}, 1));
  directory.add_replica({.valid = {0, 100}});
  directory.add_replica({.memory = gpu(0), .valid = {{10, 15}, {30, 32}, {50, 59}}});
  const Request all{1, {0, 100}};
  CHECK(directory.plan(all).bytes() == 84);
  CHECK(directory.plan(all, {.max_ranges = 3}).bytes() == 86);
  CHECK(directory.plan(all, {.max_copies = 2}).bytes() == 91);
  CHECK(directory.plan(all, {.max_copies = 3, .keep = {31, 32}}).bytes() == 89);
  CHECK(directory.plan(all, {.goal = Goal::time}).size() == 1);
  CHECK(directory.plan({1, {{0, 5}, {70, 80}}}, {.goal = Goal::copies}).size() == 2);
  CHECK(directory.plan({1, {{0, 5}, {70, 80}}}, {.goal = Goal::copies, .overfetch = true}).size() ==
        1);
}

TEST_CASE("long copies are cut into as few pieces as fit, which count towards the caps") {
  const Directory directory = with_islands(0);
  const Shape shape({100}, 4);
  const std::array replicas{Replica{.valid = {0, 100}}, Replica{.memory = gpu(0)}};
  const Holdings holdings{shape, directory.topology(), replicas};
  const Schedule pieces = plan(holdings, {1, {0, 100}}, {.max_ranges = 1, .max_copy_bytes = 123});
  CHECK(pieces.size() == 4);
  CHECK(!pieces.optimal());
  CHECK(error_of(ErrorCode::cap_exceeded, [&] {
          static_cast<void>(
              plan(holdings, {1, {0, 100}}, {.max_copies = 3, .max_copy_bytes = 123}));
        }).least_copies == 4);
  const Shape huge({Index{1} << 50}, 1);
  const std::array far{Replica{.valid = huge.whole()}, Replica{.memory = gpu(0)}};
  CHECK_REFUSED(too_large, "copies",
                plan({huge, directory.topology(), far}, {1, huge.whole()}, {.max_copy_bytes = 1}));
}

TEST_CASE("a binding cap on many equal gaps is met exactly, and proved") {
  constexpr Index kGaps = 50'000;
  std::vector<Range> held;
  for (Index i = 0; i < kGaps; ++i) held.push_back({10 * i + 5, 10 * i + 8});
  const Shape shape({10 * kGaps}, 1);
  const std::array replicas{Replica{.valid = shape.whole()},
                            Replica{.memory = gpu(0), .valid = held}};
  for (const Options& caps :
       {Options{.max_copies = kGaps / 2 + 1}, Options{.max_ranges = kGaps / 2 + 1}}) {
    const Schedule schedule = plan({shape, {}, replicas}, {1, shape.whole()}, caps);
    CHECK(schedule.optimal());
    CHECK(schedule.bytes() == 7 * kGaps + 3 * kGaps / 2);
  }
}

TEST_CASE("past the exact search, a fit is still found, close to the best and not called optimal") {
  // Each island saves time and costs two copies, so no penalty meets an even cap.
  constexpr Index kIslands = 4000;
  std::vector<Range> islands;
  std::vector<Range> held;
  for (Index i = 0; i < kIslands; ++i) {
    islands.push_back({1000 * i + 300, 1000 * i + 700});
    held.push_back({1000 * i + 900, 1000 * i + 950});
  }
  const Shape shape({1000 * kIslands}, 10'000);
  std::array replicas{Replica{.valid = shape.whole()}, Replica{.memory = gpu(0)},
                      Replica{.memory = gpu(0), .valid = islands}};
  const Topology topology;
  const Holdings holdings{shape, topology, replicas};
  const Request all{1, shape.whole()};
  const Schedule even = plan(holdings, all, {.max_copies = kIslands});
  CHECK(!even.optimal());
  CHECK(even.size() >= kIslands - 1);
  CHECK(even.cost_ns() <= plan(holdings, all, {.max_copies = kIslands - 1}).cost_ns());

  replicas[1].valid = held;
  const Options both{.max_ranges = 500, .max_copies = 3000};
  const Schedule schedule = plan(holdings, all, both);
  CHECK(!schedule.optimal());
  CHECK(schedule.size() > 2990);
  CHECK(!verify(holdings, all, both, schedule));
}

TEST_CASE("bad requests name their fault") {
  Directory directory = with_islands(2);
  directory.discard(0, {2, 3});
  CHECK(error_of(ErrorCode::uninitialized, [&] {
          static_cast<void>(directory.plan({2, {0, 5}}));
        }).range == Box(2, 3));
  CHECK(directory.plan({2, {0, 5}}, {.uninitialized = Uninitialized::skip}).bytes() == 16);
  CHECK_REFUSED(invalid_argument, "outside the window of replica \"b\"",
                directory.plan({2, {0, 6}}));
  CHECK_REFUSED(invalid_argument, "ends before", directory.plan({2, {3, 1}}));
  CHECK_REFUSED(invalid_argument, "2 dimensions", directory.plan({2, Box{{0, 1}, {0, 1}}}));
  CHECK_REFUSED(invalid_argument, "no replica 3", directory.plan({3, {0, 1}}));
  CHECK_REFUSED(invalid_argument, "max_copies", directory.plan({2, {0, 1}}, {.max_copies = 0}));
  CHECK_REFUSED(invalid_argument, "max_ranges", directory.plan({2, {0, 1}}, {.max_ranges = 0}));
  CHECK_REFUSED(invalid_argument, "one element",
                directory.plan({2, {0, 1}}, {.max_copy_bytes = 3}));
  CHECK_REFUSED(invalid_argument, "outside the array",
                directory.plan({2, {0, 1}}, {.keep = {0, 9}}));
  CHECK_REFUSED(invalid_argument, "to itself", directory.plan({1, {0, 1}, Operation::evict, 1}));
  CHECK_REFUSED(
      invalid_argument, "only reads",
      Planner().plan_together(directory, std::array{Request{1, {0, 1}, Operation::write}}));
}

}  // namespace
}  // namespace copyplan

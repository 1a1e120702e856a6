#include "copyplan/planner.hpp"
#include "copyplan/testing/generate.hpp"
#include "kit/elements.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

// The host holds everything, `a` holds [40, 60), and both `a` and `b` ask for [0, 80).
struct Judge {
  Shape shape{{100}, 4};
  Topology topology{{{host(), gpu(0), 1, 1}, {gpu(0), gpu(0), 1, 1}}};
  std::array<Replica, 3> replicas{Replica{.valid = {0, 100}},
                                  Replica{.memory = gpu(0), .valid = {40, 60}},
                                  Replica{.name = "b", .memory = gpu(0), .window = {0, 90}}};
  std::vector<Request> requests{{1, {0, 80}}, {2, {0, 80}}};
  Options options;
  Schedule schedule;

  void add(ReplicaId from, ReplicaId to, Range range, const std::vector<std::uint32_t>& after = {},
           std::uint32_t round = 0) {
    schedule.add({from, to, range, 4 * range.begin, 4 * range.begin, 4 * range.size(), 1, round},
                 after);
  }
  [[nodiscard]] std::string broken() const {
    const std::optional<Violation> violation =
        verify(Holdings{shape, topology, replicas}, requests, options, schedule);
    if (!violation) return "none";
    return std::string(to_string(violation->rule)) +
           (violation->copy ? " at " + std::to_string(*violation->copy) : "");
  }
};

TEST_CASE_FIXTURE(Judge, "a safe schedule passes, with waits direct, chained or by round") {
  add(0, 1, {0, 40});
  add(0, 1, {60, 80}, {0});
  SUBCASE("direct") { add(1, 2, {0, 80}, {0, 1}); }
  SUBCASE("chained") { add(1, 2, {0, 80}, {1}); }
  SUBCASE("by round") {
    options = {.max_ranges = 2, .max_copies = 2, .overflow = Overflow::rounds};
    add(1, 2, {0, 80}, {}, 1);
  }
  CHECK(broken() == "none");
}

TEST_CASE_FIXTURE(Judge, "each rule is named, with the first copy that breaks it") {
  std::string expected;
  const auto breaks = [&](const char* rule) {
    expected = std::string(rule) + " at " + std::to_string(schedule.size() - 1);
  };
  add(0, 1, {0, 40});
  SUBCASE("no link") { add(1, 0, {40, 50}), breaks("link"); }
  SUBCASE("to itself") { add(1, 1, {40, 50}), breaks("link"); }
  SUBCASE("no replica") { add(0, 9, {40, 50}), breaks("link"); }
  SUBCASE("empty") { add(0, 2, {5, 5}), breaks("window"); }
  SUBCASE("outside") { add(0, 2, {0, 91}), breaks("window"); }
  SUBCASE("offset") { schedule.add({0, 2, {1, 2}, 4, 0, 4}), breaks("layout"); }
  SUBCASE("bytes") { schedule.add({0, 2, {1, 2}, 4, 4, 5}), breaks("layout"); }
  SUBCASE("waits for itself") { add(0, 2, {0, 80}, {1}), breaks("order"); }
  SUBCASE("skips a round") { add(0, 2, {0, 80}, {}, 2), breaks("order"); }
  SUBCASE("stale") { add(1, 2, {59, 61}), breaks("source"); }
  SUBCASE("no wait") { add(1, 2, {39, 41}), breaks("source"); }
  SUBCASE("wrong wait") { add(0, 1, {60, 80}), add(1, 2, {39, 41}, {1}), breaks("source"); }
  SUBCASE("written twice") { add(0, 1, {39, 40}, {0}), breaks("race"); }
  SUBCASE("read while bridged") { add(0, 1, {40, 80}), add(1, 2, {45, 50}), breaks("race"); }
  SUBCASE("bridged while read") { add(1, 2, {45, 50}), add(0, 1, {40, 80}), breaks("race"); }
  SUBCASE("overfetch") { add(0, 2, {0, 81}), breaks("overfetch"); }
  SUBCASE("keep") { options.keep = {59, 70}, add(0, 1, {50, 80}), breaks("keep"); }
  SUBCASE("copies") { options.max_copies = 1, add(0, 2, {0, 80}), breaks("caps"); }
  SUBCASE("ranges") { options.max_ranges = 1, add(0, 1, {60, 80}), breaks("caps"); }
  SUBCASE("long") { options.max_copy_bytes = 160, add(0, 2, {0, 41}), breaks("caps"); }
  SUBCASE("second round") { add(0, 2, {0, 80}, {}, 1), breaks("caps"); }
  SUBCASE("unserved") { add(0, 1, {60, 80}), add(0, 2, {0, 79}), expected = "complete"; }
  CHECK(broken() == expected);
}

TEST_CASE_FIXTURE(Judge,
                  "an evict must save what only the replica holds, and skip excuses the rest") {
  topology = Topology();
  replicas[0].valid = {0, 50};
  requests = {{1, {0, 100}, Operation::evict, 0}};
  CHECK(broken() == "complete");
  add(1, 0, {50, 60});
  CHECK(broken() == "none");
  requests = {{0, {0, 100}}};
  CHECK(broken() == "complete");
  options.uninitialized = Uninitialized::skip;
  CHECK(broken() == "none");
  requests = {{7, {}}};
  CHECK_REFUSED(invalid_argument, "no replica 7", broken());
}

Copy copy_between(const Directory& directory, ReplicaId from, ReplicaId to, const Box& box) {
  const Strided shape = strided(box, directory.layout(from), directory.layout(to));
  return {from,
          to,
          box,
          directory.layout(from).offset(box),
          directory.layout(to).offset(box),
          shape.bytes(),
          shape.dims()};
}

// Judges the copies of one read element by element.
std::string rule_by_elements(const Directory& directory, const Request& read,
                             const Options& options, const std::vector<Copy>& copies) {
  const Shape& shape = directory.shape();
  const auto flags_of = [&](const Ranges& ranges) {
    std::vector<bool> flags(shape.whole().size());
    ranges.for_each([&](const Box& box) {
      testing::for_each_element(shape, box, [&](Index at) { flags[at] = true; });
    });
    return flags;
  };
  const std::vector<bool> requested = flags_of(read.ranges);
  const std::vector<bool> kept = flags_of(options.keep);
  const std::vector<bool> held = flags_of(directory.valid_region(read.replica));
  std::vector<bool> written(held.size());
  for (const Copy& copy : copies) {
    const std::vector<bool> at_source = flags_of(directory.valid_region(copy.from));
    Rule first = Rule::complete;
    testing::for_each_element(shape, copy.range, [&](Index at) {
      if (!at_source[at]) first = std::min(first, Rule::source);
      if (written[at]) first = std::min(first, Rule::race);
      if (!requested[at]) first = std::min(first, Rule::overfetch);
      if (kept[at] && held[at]) first = std::min(first, Rule::keep);
      written[at] = true;
    });
    if (first != Rule::complete) return std::string(to_string(first));
  }
  for (std::size_t at = 0; at < held.size(); ++at) {
    if (requested[at] && !held[at] && !written[at]) return "complete";
  }
  return "none";
}

TEST_CASE("in any rank, a damaged schedule gets the verdict that its elements give") {
  std::map<std::string, int> verdicts;
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    CAPTURE(seed);
    testing::Random random(seed);
    const Scenario scenario =
        testing::generate(random, {.kind = testing::Kind::tensor, .with_options = false});
    const Directory directory = initial_directory(scenario);
    Request read = scenario.steps[0].requests[0];
    read.op = Operation::read;
    const Options options{.keep = scenario.replicas.back().valid};
    const Schedule planned = directory.plan(read, options);
    std::vector<Copy> copies(planned.begin(), planned.end());
    if (copies.empty()) continue;

    Copy& victim = copies[random.below(copies.size())];
    Box box = victim.range;
    const std::size_t axis = random.below(box.rank());
    box[axis].end += random.below(3);
    --box[axis].end;
    box = intersection(box, directory.window(victim.from));
    box = intersection(box, directory.window(victim.to));
    if (box.empty()) continue;
    victim = copy_between(directory, victim.from, victim.to, box);

    Schedule damaged;
    for (const Copy& copy : copies) damaged.add(copy);
    const std::optional<Violation> violation = verify(directory, read, options, damaged);
    const std::string rule(violation ? to_string(violation->rule) : "none");
    CHECK(rule == rule_by_elements(directory, read, options, copies));
    ++verdicts[rule];
  }
  CHECK(verdicts.size() == 6);
}

TEST_CASE("an evict among 65,536 replicas is checked against all of them") {
  constexpr Index kCount = 65'536;
  const Shape shape({kCount}, 1);
  std::vector<Replica> replicas{{.valid = shape.whole()}};
  for (Index i = 1; i < kCount; ++i) replicas.push_back({.valid = {i, i + 1}});
  const Topology topology;
  const Holdings holdings{shape, topology, replicas};
  const Request evict{0, shape.whole(), Operation::evict, 1};
  Schedule schedule;
  CHECK(verify(holdings, evict, {}, schedule)->message ==
        "replica 1 still lacks elements of [0, 1)");
  schedule.add({0, 1, {0, 1}, 0, 0, 1});
  CHECK(!verify(holdings, evict, {}, schedule));
}

}  // namespace
}  // namespace copyplan

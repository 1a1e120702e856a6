#include "copyplan/planner.hpp"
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

}  // namespace
}  // namespace copyplan

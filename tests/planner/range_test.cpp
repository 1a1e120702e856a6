#include <boost/icl/split_interval_set.hpp>
#include <sstream>

#include "copyplan/planner.hpp"
#include "copyplan/testing/random.hpp"
#include "support/allocations.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

std::vector<Box> members(const Ranges& ranges) {
  std::vector<Box> boxes;
  ranges.for_each([&](const Box& box) { boxes.push_back(box); });
  return boxes;
}

RangeSet random_set(testing::Random& random) {
  RangeSet set;
  for (std::uint64_t left = random.below(6); left > 0; --left) {
    const Index begin = random.below(56);
    set += Range{begin, begin + random.below(9)};
  }
  return set;
}

std::uint64_t mask_of(const RangeSet& set) {
  std::uint64_t mask = 0;
  for (const Range range : set) mask |= ((std::uint64_t{1} << range.size()) - 1) << range.begin;
  return mask;
}

TEST_CASE("range sets keep the laws of sets") {
  testing::Random random(1);
  for (int i = 0; i < 2000; ++i) {
    const RangeSet a = random_set(random);
    const RangeSet b = random_set(random);
    const RangeSet c = random_set(random);
    CHECK(mask_of(a | b) == (mask_of(a) | mask_of(b)));
    CHECK(mask_of(a - b) == (mask_of(a) & ~mask_of(b)));
    CHECK(mask_of(intersection(a, b)) == (mask_of(a) & mask_of(b)));
    CHECK(overlaps(a, b) == ((mask_of(a) & mask_of(b)) != 0));
    CHECK(covers(a, b) == ((mask_of(b) & ~mask_of(a)) == 0));
    CHECK((a | b) == (b | a));
    CHECK(((a | b) | c) == (a | (b | c)));
    CHECK(intersection(a, b | c) == (intersection(a, b) | intersection(a, c)));
    CHECK(a - (b | c) == intersection(a - b, a - c));
    CHECK(intersection(a, Range{10, 30}) == (a & range_set({10, 30})));
  }
}

TEST_CASE("empty ranges overlap nothing and are covered by everything") {
  const RangeSet set = range_set({{0, 10}, {5, 5}, {10, 20}});
  CHECK(set.iterative_size() == 1);
  CHECK(!overlaps(set, Range{5, 5}));
  CHECK(!overlaps(set, Range{20, 30}));
  CHECK(covers(set, Range{99, 99}));
  CHECK_REFUSED(invalid_argument, "ends before", range_set({9, 3}));
  CHECK_REFUSED(invalid_argument, "one dimension", range_set(Box{{0, 1}, {0, 1}}));
}

TEST_CASE("boxes know their rank, size and neighbours") {
  const Box box{{2, 5}, {0, 4}};
  CHECK(box.rank() == 2);
  CHECK(box.size() == 12);
  CHECK(box.grown(1) == Box{{1, 6}, {0, 5}});
  CHECK(intersection(box, Box{{4, 9}, {3, 9}}) == Box{{4, 5}, {3, 4}});
  CHECK(hull(box, Box{{7, 8}, {1, 2}}) == Box{{2, 8}, {0, 4}});
  CHECK(!overlaps(box, Box(0, 9)));
  CHECK((std::ostringstream() << box).str() == "[2, 5) x [0, 4)");
}

TEST_CASE("a list of ranges comes from braces, containers and any ICL set") {
  const std::vector<Box> two{{0, 10}, {20, 30}};
  const std::vector<Range> plain{{0, 10}, {20, 30}};
  using Closed = boost::icl::closed_interval<int>;
  boost::icl::split_interval_set<int, std::less, Closed> closed;
  closed.add(Closed(0, 9)).add(Closed(20, 29));
  CHECK(members({{0, 10}, {20, 30}}) == two);
  CHECK(members(plain) == two);
  CHECK(members(std::span(plain)) == two);
  CHECK(members(std::span(two)) == two);
  CHECK(members(closed) == two);
  CHECK(members(std::cref(closed)) == two);
  CHECK(members(range_set(plain)) == two);
  CHECK(members({}).empty());

  const std::vector<Range> many(100, Range{1, 2});
  const Ranges copied = std::vector(many);
  CHECK(members(copied).size() == 100);
  CHECK(allocations::during([&] { Ranges{{0, 1}, {2, 3}, {4, 5}, {6, 7}, {8, 9}}; }) == 0);
  CHECK(allocations::during([&] { Ranges(std::span(many)).for_each([](const Box&) {}); }) == 0);
}

TEST_CASE("shapes and layouts are checked once, where they enter") {
  CHECK(Shape({kByteLimit - 1}, 1).bytes() == kByteLimit - 1);
  CHECK_REFUSED(too_large, "2^63", Shape({(Index{1} << 62) + 1}, 4));
  CHECK_REFUSED(too_large, "2^63", Shape({Index{1} << 32, Index{1} << 32}, 1));
  CHECK_REFUSED(invalid_argument, "from 1 to 8", Shape({1, 1, 1, 1, 1, 1, 1, 1, 1}, 1));
  CHECK_REFUSED(invalid_argument, "one byte", Shape({1}, 0));
  const Shape shape({4, 6, 10}, 8);
  CHECK_REFUSED(invalid_argument, "row pitch of 79", Layout(shape, {}, {.row = 79}));
  CHECK_REFUSED(invalid_argument, "plane pitch of 500",
                Layout(shape, {}, {.row = 96, .plane = 500}));
  CHECK_REFUSED(too_large, "2^63", Layout(shape, {}, {.plane = kByteLimit / 2}));
  CHECK_REFUSED(invalid_argument, "has no row pitch", Layout(Shape({4}, 1), {}, {.row = 8}));
  CHECK_REFUSED(invalid_argument, "outside the array", Layout(shape, {{0, 5}, {0, 1}, {0, 1}}));
  CHECK_REFUSED(invalid_argument, "has 1 dimension", Layout(shape, {0, 1}));
}

TEST_CASE("a layout takes strides in any order, unless elements would share bytes") {
  const Shape shape({3, 4, 5, 6}, 2);
  const Box window{{1, 3}, {0, 4}, {0, 5}, {2, 6}};
  const Layout permuted = Layout::with_strides(shape, window, {2, 100, 4, 20});
  CHECK(!permuted.is_pitched());
  CHECK(permuted.offset({{2, 3}, {1, 2}, {3, 4}, {5, 6}}) == 2 + 100 + 12 + 60);
  CHECK(permuted.reach(window) == 380);
  CHECK(permuted.bytes() == 400);
  CHECK(layout_of(shape, replica_with(permuted)) == permuted);
  const Layout pitched(shape, {}, {.row = 16, .plane = 100});
  CHECK(pitched.strides() == Strides{400, 100, 16, 2});
  CHECK(replica_with(pitched).pitch == Pitch{16, 100});
  CHECK(Layout::with_strides(Shape({10}, 4), {}, {32}).reach({0, 10}) == 292);

  CHECK_REFUSED(invalid_argument, "axis 3 is 19 bytes",
                Layout::with_strides(shape, window, {2, 100, 4, 19}));
  CHECK_REFUSED(invalid_argument, "axis 0 is 0 bytes",
                Layout::with_strides(shape, window, {0, 100, 4, 20}));
  CHECK_REFUSED(invalid_argument, "2 strides", Layout::with_strides(shape, window, {2, 100}));
  CHECK_REFUSED(too_large, "2^63", Layout::with_strides(shape, window, {2, kByteLimit / 4, 4, 20}));
  CHECK_REFUSED(invalid_argument, "not both",
                layout_of(shape, {.pitch = {16}, .strides = {400, 100, 16, 2}}));
}

TEST_CASE("a copy has its fewest dimensions") {
  const Shape shape({4, 6, 10}, 8);
  const Layout dense(shape);
  const Layout pitched(shape, {}, {.row = 128});
  CHECK(strided({{1, 3}, {0, 6}, {0, 10}}, dense, dense).pitched()->extent == Extent{960});
  CHECK(strided({{1, 3}, {0, 6}, {0, 10}}, dense, pitched).pitched()->extent == Extent{80, 12});
  CHECK(strided({{1, 3}, {2, 4}, {0, 10}}, dense, dense).pitched()->extent == Extent{160, 2});
  CHECK(strided({{1, 3}, {2, 3}, {4, 5}}, dense, dense).pitched()->extent == Extent{8, 2});
  CHECK(strided({{1, 3}, {2, 4}, {4, 6}}, dense, pitched).pitched()->extent == Extent{16, 2, 2});
  CHECK(pitched.offset({{1, 2}, {2, 3}, {3, 4}}) == 768 + 256 + 24);
}

TEST_CASE("memories have names, and topologies have only sound links") {
  CHECK(parse_memory("GPU12") == gpu(12));
  CHECK(parse_memory("Host") == host());
  CHECK(parse_memory("host0") == host(0));
  for (const char* name : {"", "gpu", "cpu0", "gpu-1", "gpu1x", "gpu4294967295"})
    CHECK(!parse_memory(name));
  CHECK(Topology().link(gpu(1), gpu(1)).value().gb_per_s == 1500);
  const Link up{host(), gpu(0), 1, 2};
  CHECK(Topology({up}).link(host(), gpu(0)) == up);
  CHECK(!Topology({up}).link(gpu(0), host()));
  CHECK(!Topology({up}).link(gpu(7), gpu(0)));
  CHECK_REFUSED(invalid_argument, "twice", Topology({up, up}));
  CHECK_REFUSED(invalid_argument, "bandwidth", Topology({{host(), gpu(0), 1, 0}}));
  CHECK_REFUSED(invalid_argument, "latency", Topology({{host(), gpu(0), -1, 1}}));
}

}  // namespace
}  // namespace copyplan

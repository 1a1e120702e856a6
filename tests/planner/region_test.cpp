#include "copyplan/planner.hpp"
#include "copyplan/testing/random.hpp"
#include "kit/elements.hpp"
#include "support/allocations.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

std::vector<Box> random_boxes(testing::Random& random, const Shape& shape, Index count,
                              Index longest) {
  std::vector<Box> boxes(count);
  for (Box& box : boxes) {
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
      const Index end = shape.whole()[axis].end;
      const Index begin = random.below(end);
      box[axis] = {begin, std::min(end, begin + random.between(1, longest))};
    }
  }
  return boxes;
}

// How many of the boxes have each element.
std::vector<int> counts(const Shape& shape, const Ranges& boxes) {
  std::vector<int> count(shape.whole().size());
  boxes.for_each([&](const Box& box) {
    testing::for_each_element(shape, box, [&](Index at) { ++count[at]; });
  });
  return count;
}

TEST_CASE("regions are disjoint and in order, and keep the laws of sets in any rank") {
  testing::Random random(1);
  for (const Shape& shape : {Shape({200}, 1), Shape({20, 20}, 1), Shape({6, 7, 6}, 1),
                             Shape({3, 2, 3, 2, 2, 2, 2, 2}, 1)}) {
    for (int round = 0; round < 100; ++round) {
      const std::vector<Box> first = random_boxes(random, shape, random.pick({0U, 1U, 3U, 60U}), 6);
      const std::vector<Box> second = random_boxes(random, shape, random.pick({1U, 5U, 40U}), 9);
      const Region a(first);
      const Region b(second);
      const std::vector<int> in_a = counts(shape, first);
      const std::vector<int> in_b = counts(shape, second);
      const auto check = [&](const Region& region, bool (*has)(bool, bool)) {
        std::vector<int> expected;
        for (std::size_t at = 0; at < in_a.size(); ++at)
          expected.push_back(has(in_a[at] > 0, in_b[at] > 0));
        CHECK((counts(shape, region) == expected));
        CHECK(region.elements() == static_cast<Index>(std::ranges::count(expected, 1)));
        CHECK(std::ranges::is_sorted(region, {}, [](const Box& box) { return box[0].begin; }));
      };
      check(a, [](bool x, bool /*y*/) { return x; });
      check(united(a, b), [](bool x, bool y) { return x || y; });
      check(intersection(a, b), [](bool x, bool y) { return x && y; });
      check(difference(a, b), [](bool x, bool y) { return x && !y; });
      CHECK(overlaps(a, b) == !intersection(a, b).empty());
      CHECK(covers(b, a) == difference(a, b).empty());
      CHECK(united(difference(a, b), intersection(a, b)) == a);
    }
  }
}

TEST_CASE("a region shares its boxes, and one box allocates nothing") {
  const std::vector<Range> list{{50, 60}, {0, 10}, {5, 20}, {30, 30}};
  const Region region(list);
  CHECK(std::vector(region.begin(), region.end()) == std::vector<Box>{{0, 20}, {50, 60}});
  CHECK(region.bounds() == Box(0, 60));
  CHECK(allocations::during(
            [&] { CHECK(Region(Ranges(region)).boxes().axes(0) == region.boxes().axes(0)); }) == 0);
  CHECK(allocations::during(
            [] { CHECK(Region(Box{{0, 2}, {1, 4}, {0, 1}, {0, 5}}).elements() == 30); }) == 0);
  CHECK_REFUSED(invalid_argument, "outside the array", Region(region, Box(0, 55)));
  CHECK_REFUSED(invalid_argument, "ends before", Region(Ranges(9, 3)));
  CHECK_REFUSED(invalid_argument, "dimension", Region(Ranges{Box(0, 1), Box{{0, 1}, {0, 1}}}));
  CHECK_REFUSED(invalid_argument, "cannot meet", overlaps(region, Region(Box{{0, 1}, {0, 1}})));
}

TEST_CASE("columns side by side are compared in less than quadratic time") {
  std::array<std::vector<Box>, 2> columns;
  for (Index i = 0; i < 40'000; ++i) columns.at(i % 2).push_back({{0, 9}, {i, i + 1}});
  CHECK(!overlaps(Region(columns[0]), Region(columns[1])));
}

// The host changes boxes, and a GPU that had everything reads everything.
Schedule fetch_changed(const Shape& shape, const std::vector<Box>& boxes) {
  Directory directory(shape);
  directory.add_replica({.valid = shape.whole()});
  directory.add_replica({.memory = gpu(0), .valid = shape.whole()});
  directory.overwrite(0, boxes);
  return directory.plan({1, shape.whole()});
}

TEST_CASE("boxes that touch no other take one copy each, however the directory has cut them") {
  testing::Random random(2);
  for (const Shape& shape :
       {Shape({3000, 3000}, 1), Shape({400, 400, 400}, 1), Shape({70, 70, 70, 70, 70}, 1)}) {
    std::vector<Box> apart;
    for (const Box& box : random_boxes(random, shape, 700, shape.whole()[0].end / 8)) {
      const auto touches = [&](const Box& other) { return overlaps(box.grown(1), other); };
      if (std::ranges::none_of(apart, touches)) apart.push_back(box);
    }
    CHECK(fetch_changed(shape, apart).size() == apart.size());
  }
}

TEST_CASE("whole rows, or whole columns, are a problem of one dimension with an exact answer") {
  for (const std::size_t axis : {0U, 1U, 3U}) {
    const Shape shape({50, 50, 2, 50}, 4);
    std::vector<Box> slabs(3, shape.whole());
    slabs[0][axis] = {30, 32};
    slabs[1][axis] = {4, 5};
    slabs[2][axis] = {5, 7};
    const Schedule schedule = fetch_changed(shape, slabs);
    CHECK(schedule.optimal());
    REQUIRE(schedule.size() == 2);
    CHECK(schedule[0].range[axis] == Range{4, 7});
    CHECK(schedule[1].dims == (axis == 0 ? 1 : 2));
    CHECK(schedule.bytes() == 5 * 50 * 50 * 2 * 4);
  }
}

}  // namespace
}  // namespace copyplan

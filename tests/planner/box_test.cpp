#include "support/brute_force.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

// Plans a read of all that the host alone holds, and checks that it is safe.
Schedule fetch(const Shape& shape, const Ranges& stale, const Options& options = {}) {
  Directory directory(shape);
  directory.add_replica({.valid = shape.whole()});
  directory.add_replica({.memory = gpu(0), .valid = shape.whole()});
  directory.overwrite(0, stale);
  Schedule schedule = directory.plan({1, shape.whole()}, options);
  CHECK(!verify(directory, Request{1, shape.whole()}, options, schedule));
  return schedule;
}

TEST_CASE("small boxes cost within 5% of the optimum on average") {
  for (const Shape& shape : {Shape({4, 5}, 8), Shape({3, 2, 3}, 8)}) {
    for (const double latency_ns : {1000.0, 1e6}) {
      for (const Options& options :
           {Options{}, Options{.goal = Goal::time}, Options{.goal = Goal::copies},
            Options{.goal = Goal::time, .max_copies = 3}}) {
        CHECK(closeness(shape, latency_ns, options, 60).mean < 1.05);
      }
    }
  }
}

TEST_CASE("a T takes two copies whichever way it points, however large the problem") {
  const std::array<std::array<Box, 2>, 4> shapes{{{Box{{0, 1}, {0, 3}}, Box{{1, 3}, {1, 2}}},
                                                  {Box{{2, 3}, {0, 3}}, Box{{0, 2}, {1, 2}}},
                                                  {Box{{0, 3}, {0, 1}}, Box{{1, 2}, {1, 3}}},
                                                  {Box{{0, 3}, {2, 3}}, Box{{1, 2}, {0, 2}}}}};
  for (const Index count : {1U, 2U, 3U, 4U, 200U}) {
    std::vector<Box> stale;
    for (Index i = 0; i < count; ++i) {
      for (Box box : shapes.at((i + count) % 4)) {
        stale.push_back({{box[0].begin + 5 * i, box[0].end + 5 * i},
                         {box[1].begin + i % 7, box[1].end + i % 7}});
      }
    }
    CHECK(fetch(Shape({5 * count, 10}, 4), stale).size() == 2 * count);
  }
}

TEST_CASE("many bands take the fewest copies each, and are listed in order") {
  Directory directory(Shape({3000, 10}, 1));
  directory.add_replica({.valid = directory.shape().whole()});
  directory.add_replica({.memory = gpu(0), .valid = directory.shape().whole()});
  for (Index row = 0; row < 3000; row += 10) {
    directory.overwrite(0, Box({row, row + 1}, {0, 10}));
    directory.overwrite(0, {Box({row + 2, row + 8}, {0, 2}), Box({row + 4, row + 5}, {2, 6})});
  }
  const Schedule schedule = directory.plan({1, directory.shape().whole()});
  CHECK(schedule.size() == 300 * 3);
  CHECK(schedule.bytes() == 300 * (10 + 12 + 4));
  CHECK(std::ranges::is_sorted(schedule, {},
                               [](const Copy& copy) { return copy.range[0].begin / 10; }));
}

TEST_CASE("long columns stay whole among staggered rows") {
  std::vector<Box> stale;
  for (Index i = 0; i < 40; ++i) {
    stale.push_back({{0, 400}, {4 * i, 4 * i + 1}});
    stale.push_back({{10 * i, 10 * i + 3}, {4 * i + 2, 4 * i + 3}});
  }
  CHECK(fetch(Shape({400, 200}, 4), stale).size() == 80);
}

TEST_CASE("boxes are bridged along the axis that costs less") {
  const Shape shape({100, 100}, 4);
  const std::vector<Box> corners{
      {{0, 2}, {0, 2}}, {{0, 2}, {90, 92}}, {{5, 7}, {0, 2}}, {{5, 7}, {90, 92}}};
  CHECK(fetch(shape, corners).bytes() == 4 * 16);
  CHECK(fetch(shape, corners, {.max_copies = 2}).bytes() == 4 * 28);
  CHECK(fetch(shape, corners, {.max_ranges = 3}).bytes() == 4 * 22);
  CHECK(fetch(shape, corners, {.goal = Goal::time}).size() == 1);
  CHECK(fetch(shape, corners, {.goal = Goal::copies, .keep = Box{{3, 4}, {0, 100}}}).size() == 2);
  CHECK(fetch(shape, corners, {.max_copies = 3, .overflow = Overflow::rounds}).rounds() == 2);
  CHECK(fetch(shape, corners[0]).optimal());
  CHECK(!fetch(shape, corners).optimal());
}

TEST_CASE("a cap on many scattered boxes finds their clusters, and is used up") {
  testing::Random random(3);
  std::vector<Box> stale;
  for (Index cluster = 0; cluster < 8; ++cluster) {
    for (int i = 0; i < 100; ++i) {
      const Index row = 1200 * cluster + random.below(50);
      const Index column = 1200 * (cluster * 3 % 8) + random.below(50);
      stale.push_back({{row, row + 2}, {column, column + 2}});
    }
  }
  const Shape shape({10'000, 10'000}, 1);
  CHECK(fetch(shape, stale, {.max_copies = 8}).bytes() <= 8 * 52 * 52);
  CHECK(fetch(shape, stale, {.max_copies = 300}).size() > 290);
}

TEST_CASE("a refusal's least cap works on a retry") {
  Directory directory(Shape({9, 9}, 1));
  directory.add_replica({.valid = directory.shape().whole()});
  directory.add_replica({.memory = gpu(0)});
  directory.add_replica({.memory = gpu(1)});
  directory.overwrite(1, Box{{4, 5}, {4, 5}});
  const Request all{2, directory.shape().whole()};
  const Error error = error_of(ErrorCode::cap_exceeded,
                               [&] { static_cast<void>(directory.plan(all, {.max_copies = 4})); });
  CHECK(error.least_copies == 5);
  CHECK(directory.plan(all, {.max_ranges = error.least_ranges}).size() == 5);
}

TEST_CASE("a box is cut into the fewest equal tiles") {
  const Shape shape({10, 6, 7}, 2);
  CHECK(fetch(shape, shape.whole(), {.max_copy_bytes = 2 * 84}).size() == 5);
  CHECK(fetch(shape, shape.whole(), {.max_copy_bytes = 2 * 84})[0].dims == 1);
  CHECK(fetch(shape, shape.whole(), {.max_copy_bytes = 2 * 60}).size() == 7);
  CHECK(fetch(shape, shape.whole(), {.max_copy_bytes = 2 * 5}).size() == 84);
}

TEST_CASE("the pieces of a bridge are trimmed, and those with nothing missing are dropped") {
  const Options options{.goal = Goal::copies, .max_copy_bytes = 100};
  const Schedule line =
      fetch(Shape({1000}, 1), {{0, 90}, {120, 190}, {200, 210}, {240, 250}}, options);
  REQUIRE(line.size() == 3);
  CHECK(line[0].range == Box(0, 90));
  CHECK(line[1].range == Box(120, 190));

  const std::vector<Box> stale{
      {{0, 1}, {0, 1}}, {{3, 4}, {9, 10}}, {{26, 27}, {0, 1}}, {{29, 30}, {9, 10}}};
  const Schedule boxes = fetch(Shape({30, 10}, 1), stale, options);
  CHECK(boxes.size() == 2);
  CHECK(boxes.bytes() <= 80);

  // A cap on ranges still needs the bridges.
  const Options joined{.max_ranges = 1, .max_copy_bytes = 100};
  CHECK(fetch(Shape({1000}, 1), {{0, 10}, {290, 300}}, joined).bytes() == 300);
}

TEST_CASE("a cap that one copy from each source would meet is met") {
  // Four arms turn around a centre, so no plane parts the sources.
  const std::vector<Box> tiles{{{0, 100}, {0, 200}},
                               {{0, 200}, {200, 300}},
                               {{200, 300}, {100, 300}},
                               {{100, 300}, {0, 100}},
                               {{100, 200}, {100, 200}}};
  Directory directory(Shape({300, 300}, 4));
  directory.add_replica({.valid = directory.shape().whole()});
  testing::Random random(7);
  for (std::uint32_t i = 0; i < tiles.size(); ++i) {
    const ReplicaId id =
        directory.add_replica({.memory = gpu(i), .window = tiles[i], .valid = tiles[i]});
    for (int patch = 0; patch < 50; ++patch) {
      const Index row = random.between(tiles[i][0].begin, tiles[i][0].end - 3);
      const Index column = random.between(tiles[i][1].begin, tiles[i][1].end - 3);
      directory.overwrite(id, Box({row, row + 3}, {column, column + 3}));
    }
  }
  const Request all{0, directory.shape().whole()};
  for (const Options& options : {Options{.max_copies = 5}, Options{.goal = Goal::copies}}) {
    const Schedule schedule = directory.plan(all, options);
    CHECK(schedule.size() == 5);
    CHECK(!verify(directory, all, options, schedule));
  }
}

TEST_CASE("a halo exchange takes the fewest copies known") {
  for (const auto& [rank, copies] : {std::pair(2U, 57U), {3U, 531U}}) {
    Directory directory(Shape(std::vector<Index>(rank, 256), 8));
    for (std::uint32_t i = 0; i < 4; ++i) directory.add_replica({.memory = gpu(i)});
    std::vector<std::pair<ReplicaId, Box>> tiles;
    for (Index tile = 0; tile < Index{1} << (2 * rank); ++tile) {
      auto& [owner, box] = tiles.emplace_back();
      for (std::uint32_t axis = 0; axis < rank; ++axis) {
        const Index at = tile >> (2 * (rank - 1 - axis)) & 3;
        box[axis] = {64 * at, 64 * at + 64};
        owner = static_cast<ReplicaId>((owner + (axis + 1) * at) % 4);
      }
      directory.overwrite(owner, box);
    }
    std::size_t total = 0;
    for (const auto& [owner, box] : tiles) {
      const Schedule schedule =
          directory.plan({owner, intersection(box.grown(1), directory.shape().whole())});
      directory.commit(schedule);
      total += schedule.size();
    }
    CHECK(total <= copies);
  }
}

}  // namespace
}  // namespace copyplan

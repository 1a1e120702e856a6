#pragma once

#include <cmath>
#include <functional>
#include <string>

#include "copyplan/planner.hpp"
#include "copyplan/testing/random.hpp"

namespace copyplan::bench {

/// A scenario whose work grows with `n`. Building its directory, planning and committing all count.
struct Growth {
  std::string name;
  std::vector<Index> sizes;
  std::function<Scenario(Index n)> make;
};

inline Scenario with_replicas(const Shape& shape, Index count) {
  Scenario scenario{.shape = shape};
  scenario.replicas.push_back({.valid = shape.whole()});
  for (std::uint32_t i = 1; i < count; ++i) scenario.replicas.push_back({.memory = gpu(i)});
  return scenario;
}

inline void add_step(Scenario& scenario, const Request& request, const Options& options = {}) {
  scenario.steps.push_back({{request}, false, options});
}

/// Replica 1 holds `n` gaps of many lengths, and replica 2, on its GPU, `n` islands between them.
inline Scenario fragmented(Index n, const std::function<Options(Index uncapped)>& caps) {
  testing::Random random(1);
  Scenario scenario = with_replicas(Shape({1000 * n}, 64), 3);
  std::array<std::vector<Range>, 2> held;
  for (Index i = 0; i < n; ++i) {
    held[0].push_back({1000 * i + 1, 1000 * i + random.between(2, 400)});
    held[1].push_back({1000 * i + 500, 1000 * i + random.between(600, 1000)});
  }
  scenario.replicas[1].valid = held[0];
  scenario.replicas[2] = {.memory = gpu(1), .valid = held[1]};
  add_step(scenario, {1, scenario.shape.whole()}, caps(n));
  return scenario;
}

inline Scenario many_ranges(Index n) {
  testing::Random random(1);
  Scenario scenario = with_replicas(Shape({100 * n}, 4), 3);
  for (const Operation op : {Operation::overwrite, Operation::read}) {
    std::vector<Range> ranges(n);
    for (Range& range : ranges)
      range.end = (range.begin = random.below(100 * n - 60)) + random.between(1, 60);
    add_step(scenario, {op == Operation::read ? 2U : 1U, ranges, op});
  }
  return scenario;
}

/// Each replica owns 50 blocks, and reads each with its neighbours' edges.
inline Scenario ring(Index replicas, bool together, Index blocks_each = 50) {
  const Index blocks = blocks_each * replicas;
  Scenario scenario = with_replicas(Shape({1000 * blocks + 2}, 4), replicas);
  Step reads{{}, true};
  for (Index i = 0; i < blocks; ++i) {
    const auto owner = static_cast<ReplicaId>(i % replicas);
    add_step(scenario, {owner, {1000 * i + 1, 1000 * i + 1001}, Operation::overwrite});
    reads.requests.push_back({owner, {1000 * i, 1000 * i + 1002}});
  }
  if (together) scenario.steps.push_back(reads);
  for (const Request& read : together ? std::span<const Request>() : reads.requests)
    add_step(scenario, read);
  return scenario;
}

inline Scenario broadcast(Index replicas) {
  Scenario scenario = with_replicas(Shape({1 << 20}, 4), replicas);
  Step& reads = scenario.steps.emplace_back(Step{{}, true});
  for (ReplicaId id = 1; id < replicas; ++id)
    reads.requests.push_back({id, scenario.shape.whole()});
  return scenario;
}

/// The host overwrites boxes of an array that a GPU held, and the GPU reads all of it.
inline Scenario stale_boxes(const Shape& shape, const std::vector<Box>& boxes,
                            const Options& options = {}) {
  Scenario scenario = with_replicas(shape, 2);
  scenario.replicas[1].valid = shape.whole();
  add_step(scenario, {0, boxes, Operation::overwrite});
  add_step(scenario, {1, shape.whole()}, options);
  return scenario;
}

inline Scenario scattered_boxes(Index n, std::size_t rank, const Options& options = {}) {
  testing::Random random(1);
  const auto side =
      static_cast<Index>(std::pow(static_cast<double>(n) * 2000, 1.0 / static_cast<double>(rank)));
  std::vector<Box> boxes(n);
  for (Box& box : boxes) {
    for (std::size_t axis = 0; axis < rank; ++axis) {
      box[axis].end = (box[axis].begin = random.below(side - 4)) + random.between(1, 4);
    }
  }
  return stale_boxes(Shape(std::vector(rank, side), 4), boxes, options);
}

inline Scenario columns_and_rows(Index n) {
  std::vector<Box> boxes;
  for (Index i = 0; i < n; ++i) {
    boxes.push_back({{0, 4 * n}, {4 * i, 4 * i + 1}});
    boxes.push_back({{4 * i, 4 * i + 2}, {4 * i + 1, 4 * i + 4}});
  }
  return stale_boxes(Shape({4 * n, 4 * n}, 4), boxes);
}

/// `n` columns of random heights.
inline Scenario skyline(Index n) {
  testing::Random random(1);
  std::vector<Box> boxes;
  for (Index i = 0; i < n; ++i) boxes.push_back({{random.below(n), n}, {i, i + 1}});
  return stale_boxes(Shape({n, n}, 4), boxes);
}

/// `n` lines of elements through a cube, a third along each axis.
inline Scenario pencils(Index n) {
  testing::Random random(1);
  const Shape shape({4 * n, 4 * n, 4 * n}, 4);
  std::vector<Box> boxes(n, shape.whole());
  for (Index i = 0; i < n; ++i) {
    for (const Index axis : {(i + 1) % 3, (i + 2) % 3}) {
      const Index at = random.below(4 * n);
      boxes[i][axis] = {at, at + 1};
    }
  }
  return stale_boxes(shape, boxes);
}

/// `n` boxes with sides of 8 to 64, which overlap now and then.
inline Scenario patches(Index n) {
  testing::Random random(1);
  const auto side = static_cast<Index>(std::cbrt(static_cast<double>(n) * 100'000));
  std::vector<Box> boxes(n);
  for (Box& box : boxes) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      box[axis].begin = random.below(side - 64);
      box[axis].end = box[axis].begin + random.between(8, 64);
    }
  }
  return stale_boxes(Shape({side, side, side}, 4), boxes);
}

/// `n` whole rows of a table, in no order.
inline Scenario rows(Index n) {
  testing::Random random(1);
  std::vector<Box> boxes(n);
  for (Box& box : boxes) {
    const Index row = random.below(100 * n);
    box = {{row, row + 1}, {0, 128}};
  }
  return stale_boxes(Shape({100 * n, 128}, 4), boxes);
}

/// A map of `n` runs takes `n / 1,000` lists of 512 ranges each.
inline Scenario bulk_changes(Index n) {
  testing::Random random(1);
  Scenario scenario = with_replicas(Shape({10 * n}, 4), 3);
  std::vector<Range> ranges;
  for (Index i = 0; i < n / 2; ++i) ranges.push_back({20 * i, 20 * i + 10});
  add_step(scenario, {1, ranges, Operation::overwrite});
  ranges.resize(512);
  for (Index left = n / 1000; left > 0; --left) {
    for (Range& range : ranges) {
      range.begin = random.below(10 * n - 3);
      range.end = range.begin + 3;
    }
    add_step(scenario, {static_cast<ReplicaId>(left % 3), ranges, Operation::overwrite});
  }
  return scenario;
}

/// About `n` tiles of a cube, each a replica, read their halos together.
inline Scenario tiles_with_halos(Index n) {
  const auto side = static_cast<Index>(std::round(std::cbrt(static_cast<double>(n))));
  Scenario scenario{.shape = Shape({16 * side, 16 * side, 16 * side}, 8)};
  Step& reads = scenario.steps.emplace_back(Step{{}, true});
  for (Index i = 0; i < side * side * side; ++i) {
    const auto along = [&](Index tile) { return Range{tile % side * 16, tile % side * 16 + 16}; };
    const Box tile{along(i / side / side), along(i / side), along(i)};
    const Box window = intersection(tile.grown(1), scenario.shape.whole());
    scenario.replicas.push_back(
        {.memory = gpu(static_cast<std::uint32_t>(8 * i / n)), .window = window, .valid = tile});
    reads.requests.push_back({static_cast<ReplicaId>(i), window});
  }
  return scenario;
}

/// For `n` steps, one of four GPUs appends a row and reads all rows so far. With tags, each step is
/// retired eight steps later.
inline Scenario appended_rows(Index n, bool has_tags) {
  Scenario scenario = with_replicas(Shape({n + 1, 256}, 4), 5);
  for (Index row = 1; row <= n; ++row) {
    const auto replica = static_cast<ReplicaId>(1 + row % 4);
    add_step(scenario, {replica, Box{{0, row}, {0, 256}}});
    if (has_tags) scenario.steps.back().tag = row;
    if (has_tags && row > 8) scenario.steps.back().retire = {row - 8};
    add_step(scenario, {replica, Box{{row, row + 1}, {0, 256}}, Operation::overwrite});
    if (has_tags) scenario.steps.back().tag = row;
  }
  return scenario;
}

inline std::vector<Growth> growths() {
  const std::vector<Index> to_a_million{100, 1000, 10'000, 100'000, 1'000'000};
  const std::vector<Index> boxes{100, 1000, 10'000, 100'000};
  const std::vector<Index> replicas{4, 10, 40, 102, 400, 1024};
  const auto capped = [](Options (*caps)(Index)) {
    return [=](Index n) { return fragmented(n / 2, caps); };
  };
  return {
      {"many ranges", to_a_million, many_ranges},
      {"caps 10 and 33", to_a_million,
       capped([](Index) { return Options{.max_ranges = 10, .max_copies = 33}; })},
      {"half the copies", to_a_million,
       capped([](Index n) { return Options{.max_copies = n / 2}; })},
      {"half the ranges", to_a_million,
       capped([](Index n) { return Options{.max_ranges = n / 2}; })},
      {"replicas", replicas, [](Index n) { return ring(n, false); }},
      {"replicas, one block each", {655, 6553, 65'536}, [](Index n) { return ring(n, false, 1); }},
      {"replicas, together", replicas, [](Index n) { return ring(n, true); }},
      {"reads together",
       {100, 1000, 10'000, 100'000},
       [](Index n) { return ring(10, true, n / 10); }},
      {"broadcast", replicas, broadcast},
      {"scattered boxes, 2D", boxes, [](Index n) { return scattered_boxes(n, 2); }},
      {"scattered boxes, 3D", boxes, [](Index n) { return scattered_boxes(n, 3); }},
      {"scattered boxes, 4D", boxes, [](Index n) { return scattered_boxes(n, 4); }},
      {"scattered boxes, 6D", {100, 1000, 10'000}, [](Index n) { return scattered_boxes(n, 6); }},
      {"scattered boxes, capped",
       {100, 1000, 10'000},
       [](Index n) { return scattered_boxes(n, 2, {.max_copies = 33}); }},
      {"columns and rows", {10, 100, 1000, 10'000}, columns_and_rows},
      {"skyline", boxes, skyline},
      {"pencils", {30, 300, 3000}, pencils},
      {"patches", {100, 1000, 10'000}, patches},
      {"rows", boxes, rows},
      {"bulk changes", {10'000, 100'000, 1'000'000}, bulk_changes},
      {"tiles with halos", {125, 1250, 12'500}, tiles_with_halos},
      {"appended rows", {1000, 10'000}, [](Index n) { return appended_rows(n, false); }},
      {"appended rows, tagged", {1000, 10'000}, [](Index n) { return appended_rows(n, true); }},
  };
}

}  // namespace copyplan::bench

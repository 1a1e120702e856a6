#include "cells/cell_map.hpp"

#include "cells/box_list.hpp"
#include "copyplan/planner.hpp"
#include "copyplan/testing/random.hpp"
#include "kit/elements.hpp"
#include "support/allocations.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

using detail::CellMap;
using detail::Edit;

// It is cut along the axes whose bits are set, and is whole along the others.
Box random_box(testing::Random& random, const Shape& shape, Index longest, unsigned cut_axes) {
  Box box = shape.whole();
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    if ((cut_axes >> axis & 1) == 0) continue;
    box[axis].begin = random.below(box[axis].end);
    box[axis].end = std::min(box[axis].end, box[axis].begin + random.between(1, longest));
  }
  return box;
}

std::vector<std::uint64_t> flattened(const CellMap& map, const Shape& shape) {
  std::vector<std::uint64_t> flat(shape.whole().size(), 99);
  map.visit(shape.whole(), [&](const Box& cell, std::uint64_t value) {
    testing::for_each_element(shape, cell, [&](Index at) { flat[at] = value; });
  });
  return flat;
}

std::size_t count_cells(const CellMap& map) {
  std::size_t count = 0;
  map.visit(map.whole(), [&](const Box&, std::uint64_t) { ++count; });
  return count;
}

TEST_CASE(
    "the cell map agrees with an array as it grows, ages and empties, with or without memory") {
  for (const Shape& shape : {Shape({40'000}, 1), Shape({200, 200}, 1), Shape({60, 6, 60}, 1),
                             Shape({9, 2, 8, 7, 9}, 1)}) {
    testing::Random random(shape.rank());
    const std::int64_t before = allocations::live_bytes();
    {
      CellMap map(shape.whole(), std::pmr::new_delete_resource());
      std::vector<std::uint64_t> model(shape.whole().size());
      for (int step = 1; step <= 4000; ++step) {
        // At first only the last axis is cut.
        const unsigned cut_axes = step < 200 ? 1U << (shape.rank() - 1) : ~0U;
        const Index longest = step > 3000 && random.percent(2) ? shape.whole()[0].end / 3 : 5;
        std::vector<detail::BoxList> lists(random.percent(80) ? 1 : 3,
                                           detail::BoxList(shape.rank()));
        std::vector<CellMap::Change> changes;
        for (detail::BoxList& list : lists) {
          std::vector<Box> boxes(random.percent(85) ? 1 : random.between(2, 30));
          for (Box& box : boxes) box = random_box(random, shape, longest, cut_axes);
          if (random.percent(70)) std::ranges::sort(boxes);
          for (const Box& box : boxes) list.push_back(box);
          changes.push_back(
              {list.span(), {random.pick<std::uint64_t>({0, 0, 1, 3}), random.below(4)}});
        }
        try {
          const allocations::Failure failure(random.percent(15) ? random.below(12) : 1'000'000,
                                             random.percent(50));
          map.update(changes);
        } catch (const std::bad_alloc&) {
          continue;
        }
        for (const CellMap::Change& change : changes) {
          for (const Box& box : change.boxes) {
            testing::for_each_element(shape, box,
                                      [&](Index at) { model[at] = change.edit(model[at]); });
          }
        }
        if (step < 200) REQUIRE(map.line() != nullptr);
        if (step % 190 == 0) REQUIRE((flattened(map, shape) == model));
      }
      CHECK((flattened(map, shape) == model));
      map.update(shape.whole(), Edit::assign(7));
      CHECK(count_cells(map) == 1);
      map.update(random_box(random, shape, 1, 1), Edit::assign(8));
      CHECK(map.line() != nullptr);
    }
    CHECK(allocations::live_bytes() == before);
  }
}

TEST_CASE(
    "cells follow the boxes and not the product of their edges, in whatever order they come") {
  constexpr Index kCount = 3000;
  testing::Random random(1);
  std::vector<std::vector<Box>> patterns(4);
  for (Index i = 0; i < kCount; ++i) {
    patterns[0].push_back({{random.below(kCount), kCount}, {i, i + 1}});  // A skyline,
    patterns[1].push_back({{i, i + 1}, {random.below(kCount), kCount}});  // one on its side,
    patterns[2].push_back({{i, i + 1}, {i, i + 1}});                      // a diagonal,
    const Index corner = i / 2 * 2;
    patterns[3].push_back(i % 2 == 0 ? Box{{corner, corner + 1}, {corner, kCount}}
                                     // and nested angles.
                                     : Box{{corner, kCount}, {corner, corner + 1}});
  }
  for (const std::vector<Box>& boxes : patterns) {
    CellMap map({{0, kCount}, {0, kCount}}, std::pmr::new_delete_resource());
    for (const Box& box : boxes) map.update(box, Edit::assign(1));
    CHECK(count_cells(map) < 12 * kCount);
  }
}

TEST_CASE("a change of many ranges costs what it touches") {
  constexpr Index kRuns = 400'000;
  std::vector<Range> comb;
  for (Index i = 0; i < kRuns; i += 2) comb.push_back({i, i + 1});
  CellMap map({0, kRuns}, std::pmr::new_delete_resource());
  map.update({comb.data(), comb.size(), 1}, Edit::assign(1));
  for (const std::size_t count : {1U, 511U, 512U, 2000U}) {
    CHECK(allocations::during([&] { map.update({comb.data(), count, 1}, Edit::assign(count)); }) <
          60 + count / 10);
  }
}

TEST_CASE("after a change of very many ranges, any other change is made whole or not at all") {
  constexpr Index kSize = 3000;
  std::vector<Range> comb;
  RangeSet teeth;
  for (Index i = 0; i < kSize; i += 3) comb.push_back({i, i + 1}), teeth.add(comb.back());
  const RangeSet middle(Range{100, 2000});
  for (const ReplicaId replicas : {2U, 70U}) {
    for (const bool is_list : {false, true}) {
      bool has_struck = true;
      for (std::uint64_t successes = 0; has_struck; ++successes) {
        const std::int64_t before = allocations::live_bytes();
        {
          Directory directory(Shape({kSize}, 1));
          directory.add_replica({.valid = {0, kSize}});
          for (ReplicaId id = 1; id < replicas; ++id) directory.add_replica({});
          directory.overwrite(1, comb);
          const Ranges ranges = is_list ? Ranges{{100, 900}, {900, 2000}} : Ranges(100, 2000);
          bool is_made = false;
          try {
            const allocations::Failure failure(successes);
            directory.mark_valid(1, ranges);
            is_made = true;
            has_struck = failure.has_struck();
          } catch (const std::bad_alloc&) {
            has_struck = true;
          }
          REQUIRE(directory.valid(1) == (is_made ? teeth + middle : teeth));
          REQUIRE(directory.stale(0) == teeth);
        }
        REQUIRE(allocations::live_bytes() == before);
      }
    }
  }
}

TEST_CASE("a directory takes at most 40 bytes a run, and gives them back") {
  constexpr Index kRuns = 100'000;
  Directory directory(Shape({kRuns}, 1));
  for (std::uint32_t i = 0; i < 64; ++i) directory.add_replica({.memory = gpu(i)});
  const std::int64_t empty = allocations::live_bytes();
  const auto bytes_a_run = [&] {
    std::int64_t runs = 0;
    ReplicaId previous = 64;
    directory.for_each_cell({0, kRuns}, [&](const Box&, std::span<const ReplicaId> holders) {
      runs += std::exchange(previous, holders[0]) != holders[0];
    });
    return (allocations::live_bytes() - empty) / runs;
  };
  for (Index i = 0; i < kRuns; ++i) directory.overwrite(i % 64, {i, i + 1});
  CHECK(bytes_a_run() < 40);
  testing::Random random(1);
  for (const Index length : {1U, 3U, 10U, 40U, 300U}) {
    for (Index i = 0; i < kRuns / length; ++i) {
      const Index begin = random.below(kRuns - length);
      directory.overwrite(static_cast<ReplicaId>(random.below(64)), {begin, begin + length});
    }
    CHECK(bytes_a_run() < 40);
  }
  directory.overwrite(63, {0, kRuns});
  for (Index count = 600; count < kRuns / 2; count += count / 8) {
    {
      std::vector<Range> comb(count);
      for (Index i = 0; i < count; ++i) comb[i] = {2 * i, 2 * i + 1};
      directory.overwrite(0, std::span(comb));
    }
    CHECK(bytes_a_run() < 40);
  }
  directory.overwrite(63, {0, kRuns});
  CHECK(allocations::live_bytes() - empty < 256);
}

}  // namespace
}  // namespace copyplan

#include "state/run_map.hpp"

#include <boost/icl/interval_map.hpp>

#include "copyplan/planner.hpp"
#include "copyplan/testing/random.hpp"
#include "support/allocations.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

using detail::RunMap;
using IclMap =
    boost::icl::interval_map<Index, std::uint64_t, boost::icl::partial_absorber, std::less,
                             boost::icl::inplace_bit_add, boost::icl::inter_section, Range>;

Box random_box(testing::Random& random, const Shape& shape, Index longest) {
  Box box;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    const Index end = shape.whole()[axis].end;
    box[axis].begin = random.below(end);
    box[axis].end = std::min(end, box[axis].begin + random.between(1, longest));
  }
  return box;
}

// ICL holds the array flattened, so it needs no nesting.
void for_each_row(const Shape& shape, const Box& box, const auto& see) {
  const Layout dense(shape);
  const auto [extent, pitch, unused] = strided(box, dense, dense).pitched().value();
  for (Index row = 0; row < extent.rows * extent.planes; ++row) {
    const Index first =
        dense.offset(box) + row / extent.rows * pitch.plane + row % extent.rows * pitch.row;
    see(Range{first, first + extent.width});
  }
}

IclMap flattened(const RunMap& map, const Shape& shape) {
  IclMap flat;
  map.visit(shape.whole(), [&](const Box& cell, std::uint64_t value) {
    for_each_row(shape, cell, [&](Range row) { flat.add(std::pair(row, value)); });
  });
  return flat;
}

std::size_t count_cells(const RunMap& map, const Shape& shape) {
  std::size_t count = 0;
  map.visit(shape.whole(), [&](const Box&, std::uint64_t) { ++count; });
  return count;
}

TEST_CASE("the run map agrees with ICL as it grows, ages and empties, with or without memory") {
  for (const Shape& shape : {Shape({60'000}, 1), Shape({300, 300}, 1), Shape({120, 6, 120}, 1)}) {
    testing::Random random(shape.rank());
    RunMap map(shape.rank(), std::pmr::new_delete_resource());
    IclMap model;
    for (int step = 1; step <= 12'000; ++step) {
      const bool is_large = step > 9000 && random.percent(2);
      const Box box = random_box(random, shape, is_large ? shape.whole()[0].end / 3 : 5);
      const std::uint64_t keep = random.pick<std::uint64_t>({0, 0, 1, 3});
      const std::uint64_t add = random.below(4);
      const bool in_three_steps = random.percent(20);
      try {
        const allocations::Failure failure(random.percent(10) ? random.below(3) : 1'000'000,
                                           random.percent(50));
        if (in_three_steps) {
          map.cut(box);
          map.edit(box, [&](std::uint64_t& value) { value = (value & keep) | add; });
          map.tidy(box);
        } else {
          map.update(box, keep, add);
        }
      } catch (const std::bad_alloc&) {
        continue;
      }
      for_each_row(shape, box, [&](Range row) {
        model.subtract(std::pair(row, ~keep));
        model.add(std::pair(row, add));
      });
      if (step % 1500 == 0) REQUIRE((flattened(map, shape) == model));
    }
    CHECK((flattened(map, shape) == model));
    map.assign(shape.whole(), 7);
    CHECK(count_cells(map, shape) == 1);
  }
}

TEST_CASE("slabs merge when they hold the same, however their trees are shaped") {
  const Shape shape({2, 4000}, 1);
  RunMap map(2, std::pmr::new_delete_resource());
  for (Index i = 0; i < 2000; ++i) {
    map.assign({{0, 1}, {2 * i, 2 * i + 1}}, 1);
    map.assign({{1, 2}, {3998 - 2 * i, 3999 - 2 * i}}, 1);
  }
  CHECK(count_cells(map, shape) == 4000);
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

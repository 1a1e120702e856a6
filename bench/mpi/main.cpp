// Times exchanges between ranks against hand-written MPI. docs/mpi.md has the method.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "by_hand.hpp"
#include "collectives.hpp"
#include "copyplan/planner.hpp"

namespace copyplan::bench {
namespace {

// Replica N is on rank N, in host memory.
struct Case {
  std::string name;
  std::string group;
  std::string baseline;
  Directory directory;
  std::vector<Request> reads{};
};

// Each rank has a tile of these extents. The tiles lie in a row along one axis.
Case halo(std::vector<Index> extents, std::size_t axis, Index depth, Index ranks) {
  const std::string name =
      fmt::format("halo {} axis {} depth {}", fmt::join(extents, "x"), axis, depth);
  const Index length = extents[axis];
  extents[axis] *= ranks;
  const Shape shape(extents, sizeof(double));
  Case made{name, "mpi-halo", "subarrays", Directory(shape)};
  for (std::uint32_t rank = 0; rank < ranks; ++rank) {
    Box tile = shape.whole();
    tile[axis] = {length * rank, length * (rank + 1)};
    const Box window = intersection(tile.grown(depth), shape.whole());
    made.reads.push_back(
        {made.directory.add_replica({.memory = host(rank), .window = window, .valid = tile}),
         window});
  }
  return made;
}

// Rank 1 reads 4,096 ranges of 256 B from rank 0, or each from the other.
Case scattered(bool both_ways) {
  constexpr Index kRanges = 4096;
  constexpr Index kLength = 256 / sizeof(double);
  constexpr Index kSlot = 4 * kLength;
  std::array<std::vector<Range>, 2> held;
  for (Index i = 0; i < 2 * kRanges; ++i) {
    const Index begin = i * kSlot + i * i % 61;
    held.at(i / kRanges).push_back({begin, begin + kLength});
  }
  Case made{fmt::format("scattered 4096 x 256 B, {}", both_ways ? "both ways" : "one way"),
            "mpi-scattered", "per range", Directory(Shape({2 * kRanges * kSlot}, sizeof(double)))};
  for (ReplicaId id : {0U, 1U})
    made.directory.add_replica({.memory = host(id), .valid = held.at(id)});
  made.reads.push_back({1, held[0]});
  if (both_ways) made.reads.push_back({0, held[1]});
  return made;
}

void measure(Report& report, MpiBackend& mpi, const Case& test) {
  constexpr int kTurns = 31;
  if (!report.wants(test.name)) return;
  const Schedule schedule = Planner().plan_together(test.directory, test.reads);
  std::vector<MpiPlacement> placements = placements_by_number(test.directory);
  const auto me = static_cast<ReplicaId>(mpi.rank());
  const Box window = me < placements.size() ? placements[me].layout.window() : Box(0, 0);
  std::vector<double> array(window.size());
  if (!array.empty())
    placements[me].storage = {host(), array.data(), array.size() * sizeof(double)};

  ByHand by_hand;
  for (const Copy& copy : schedule) {  // Receives are posted first.
    if (copy.to != me) continue;
    by_hand.add(ByHand::Way::receive, static_cast<int>(copy.from), array.data(), window,
                copy.range);
  }
  for (const Copy& copy : schedule) {
    if (copy.from != me) continue;
    by_hand.add(ByHand::Way::send, static_cast<int>(copy.to), array.data(), window, copy.range);
  }
  MpiExchange exchange = mpi.prepare(schedule, placements);

  const auto result_of = [&](auto work) {
    for (std::size_t i = 0; i < array.size(); ++i) array[i] = static_cast<double>(i * 64 + me);
    work();
    return array;
  };
  require(result_of([&] { exchange.run(); }) == result_of([&] { by_hand.run_immediate(); }),
          test.name + ": the results differ");

  const std::vector<double> ns =
      race({[&] { by_hand.run_immediate(); }, [&] { by_hand.run_persistent(); },
            [&] { by_hand.run_blocking(); }, [&] { exchange.run({}, Checks::none); },
            [&] { exchange.run(); }, [&] { mpi.run(schedule, placements); }},
           kTurns);
  const double baseline = std::min({ns[0], ns[1], ns[2]});
  if (mpi.rank() != 0) return;
  report.add(
      {test.name, test.group, test.baseline, baseline, ns[4],
       fmt::format("unchecked {:.2f}x, unprepared {:.2f}x", baseline / ns[3], baseline / ns[5])});
}

void run(Report& report) {
  MpiBackend mpi(MPI_COMM_WORLD);
  const auto ranks = static_cast<Index>(mpi.ranks());
  for (const std::size_t axis : {0U, 1U}) {
    measure(report, mpi, halo({256, 256}, axis, 1, ranks));
    measure(report, mpi, halo({2000, 2000}, axis, 1, ranks));
    measure(report, mpi, halo({2000, 2000}, axis, 3, ranks));
  }
  for (const std::size_t axis : {0U, 1U, 2U}) {
    measure(report, mpi, halo({128, 128, 128}, axis, 2, ranks));
  }
  for (const bool both_ways : {false, true}) measure(report, mpi, scattered(both_ways));
  race_collectives(report, mpi);
}

}  // namespace
}  // namespace copyplan::bench

int main(int argc, char** argv) {
  using namespace copyplan::bench;
  return main_on_ranks(run, "Times the MPI backend against hand-written MPI", argc, argv);
}

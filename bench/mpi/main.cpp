// Times exchanges between ranks against hand-written MPI. docs/mpi.md has the method.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>

#include "by_hand.hpp"
#include "copyplan/backends/mpi.hpp"
#include "copyplan/planner.hpp"
#include "report.hpp"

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

// The time of one call on the slowest rank, over a batch.
double batch_ns(const std::function<void()>& work, int calls) {
  MPI_Barrier(MPI_COMM_WORLD);
  double ns = nanoseconds_of([&] {
    for (int call = 0; call < calls; ++call) work();
  });
  MPI_Allreduce(MPI_IN_PLACE, &ns, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return ns / calls;
}

// Batches of a millisecond take turns, so that noise falls on all contestants alike.
std::vector<double> race(const std::vector<std::function<void()>>& contestants) {
  constexpr int kTurns = 51;
  std::vector<std::vector<double>> samples(contestants.size());
  for (int turn = 0; turn < kTurns; ++turn) {
    for (std::size_t i = 0; i < contestants.size(); ++i) {
      const int calls = 1 + static_cast<int>(1e6 / batch_ns(contestants[i], 2));
      samples[i].push_back(batch_ns(contestants[i], calls));
    }
  }
  std::vector<double> medians(samples.size());
  std::ranges::transform(samples, medians.begin(), median);
  return medians;
}

void measure(Report& report, MpiBackend& mpi, const Case& test) {
  if (!report.wants(test.name)) return;
  const Schedule schedule = Planner().plan_together(test.directory, test.reads);
  std::vector<MpiPlacement> placements =
      mpi_placements(test.directory, [](Memory memory) { return static_cast<int>(memory.number); });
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
  if (result_of([&] { exchange.run(); }) != result_of([&] { by_hand.run_immediate(); })) {
    std::cerr << test.name << ": the baseline's result differs from ours\n";
    MPI_Abort(MPI_COMM_WORLD, 1);
  }

  const std::vector<double> ns =
      race({[&] { by_hand.run_immediate(); }, [&] { by_hand.run_persistent(); },
            [&] { by_hand.run_blocking(); }, [&] { exchange.run({}, Checks::none); },
            [&] { exchange.run(); }, [&] { mpi.run(schedule, placements); }});
  const double baseline = std::min({ns[0], ns[1], ns[2]});
  if (mpi.rank() != 0) return;
  report.add(
      {test.name, test.group, test.baseline, baseline, ns[3],
       fmt::format("checked {:.2f}x, unprepared {:.2f}x", baseline / ns[4], baseline / ns[5])});
}

void run(Report& report) {
  MpiBackend mpi(MPI_COMM_WORLD);
  const auto ranks = static_cast<Index>(mpi.ranks());
  if (ranks < 2) throw std::runtime_error("this benchmark needs at least 2 ranks");
  for (const std::size_t axis : {0U, 1U}) {
    measure(report, mpi, halo({256, 256}, axis, 1, ranks));
    measure(report, mpi, halo({2000, 2000}, axis, 1, ranks));
    measure(report, mpi, halo({2000, 2000}, axis, 3, ranks));
  }
  for (const std::size_t axis : {0U, 1U, 2U}) {
    measure(report, mpi, halo({128, 128, 128}, axis, 2, ranks));
  }
  for (const bool both_ways : {false, true}) measure(report, mpi, scattered(both_ways));
  if (mpi.rank() == 0) report.finish();
}

// Replaces this process by a launcher of two ranks, unless it is a rank already.
void ensure_launched(int argc, char** argv) {
  for (const char* sign : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    if (std::getenv(sign) != nullptr) return;
  }
  std::string launcher = COPYPLAN_MPIRUN;
  std::string ranks = "2";
  std::vector<char*> command{launcher.data(), ranks.data()};
  command.insert(command.end(), argv, argv + argc + 1);
  execv(command.front(), command.data());
  throw std::runtime_error("could not start " + launcher);
}

}  // namespace
}  // namespace copyplan::bench

// Not `guarded_main`: only one rank may finish the report.
int main(int argc, char** argv) {
  using namespace copyplan::bench;
  try {
    Report report("Times the MPI backend against hand-written MPI", argc, argv);
    ensure_launched(argc, argv);
    MPI_Init(&argc, &argv);
    run(report);
    MPI_Finalize();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

#include "collectives.hpp"

#include <numeric>

#include "copyplan/planner.hpp"

namespace copyplan::bench {
namespace {

constexpr Index kDoubles = (64 << 20) / sizeof(double);

// A rank's replicas, in the order of their ids.
using Arrays = std::vector<std::vector<double>>;

void measure(Report& report, MpiBackend& mpi, const std::string& name, const Directory& directory,
             std::span<const Request> reads, const std::function<void(Arrays&)>& by_mpi) {
  constexpr int kTurns = 9;
  if (!report.wants(name)) return;
  std::vector<MpiPlacement> placements = placements_by_number(directory);
  Arrays arrays;
  for (MpiPlacement& placement : placements) {
    if (placement.rank != mpi.rank()) continue;
    double* const data = arrays.emplace_back(placement.layout.window().size()).data();
    placement.storage = {host(), data, placement.layout.bytes()};
  }
  MpiExchange exchange = mpi.prepare(Planner().plan_together(directory, reads), placements);
  const std::vector<Contestant> contestants{[&] { by_mpi(arrays); }, [&] { exchange.run(); }};

  const auto result_of = [&](const Contestant& work) {
    double first = 1e9 * mpi.rank();
    for (std::vector<double>& array : arrays) {
      std::iota(array.begin(), array.end(), first);
      first += 1e8;
    }
    work();
    return arrays.back();
  };
  require(result_of(contestants[0]) == result_of(contestants[1]), name + ": the results differ");
  const std::vector<double> ns = race(contestants, kTurns);
  if (mpi.rank() == 0) report.add({name, "mpi-collective", "MPI's call", ns[0], ns[1]});
}

// Every rank ends with all of an array, of which it has `held(rank)`.
void measure_spread(Report& report, MpiBackend& mpi, const std::string& name, Index length,
                    const std::function<Range(Index)>& held,
                    const std::function<void(Arrays&)>& by_mpi) {
  Directory directory(Shape({length}, sizeof(double)));
  std::vector<Request> reads;
  for (std::uint32_t rank = 0; std::cmp_less(rank, mpi.ranks()); ++rank) {
    reads.push_back(
        {directory.add_replica({.memory = host(rank), .valid = held(rank)}), Range{0, length}});
  }
  measure(report, mpi, name, directory, reads, by_mpi);
}

}  // namespace

void race_collectives(Report& report, MpiBackend& mpi) {
  const auto ranks = static_cast<Index>(mpi.ranks());
  const Index part = kDoubles / ranks;
  const auto count = static_cast<int>(part);

  measure_spread(
      report, mpi, "all-gather 64 MiB", part * ranks,
      [&](Index rank) { return Range{rank * part, (rank + 1) * part}; },
      [&](Arrays& own) {
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_DOUBLE, own[0].data(), count, MPI_DOUBLE,
                      MPI_COMM_WORLD);
      });
  measure_spread(
      report, mpi, "broadcast 64 MiB", kDoubles,
      [&](Index rank) { return Range{0, rank == 0 ? kDoubles : 0}; },
      [&](Arrays& own) { MPI_Bcast(own[0].data(), kDoubles, MPI_DOUBLE, 0, MPI_COMM_WORLD); });

  Directory directory(Shape({ranks, part * ranks}, sizeof(double)));
  std::vector<Request> reads;
  for (std::uint32_t rank = 0; rank < ranks; ++rank) {
    const Box row{{rank, rank + 1}, {0, part * ranks}};
    const Box columns{{0, ranks}, {rank * part, (rank + 1) * part}};
    directory.add_replica({.memory = host(rank), .window = row, .valid = row});
    reads.push_back({directory.add_replica({.memory = host(rank), .window = columns}), columns});
  }
  measure(report, mpi, "all-to-all 64 MiB a rank", directory, reads, [&](Arrays& own) {
    MPI_Alltoall(own[0].data(), count, MPI_DOUBLE, own[1].data(), count, MPI_DOUBLE,
                 MPI_COMM_WORLD);
  });
}

}  // namespace copyplan::bench

// A dry run of what each rank pays before a byte moves, as ranks grow. It starts no ranks.

#include <fmt/format.h>

#include "copyplan/planner.hpp"
#include "mpi/share.hpp"
#include "report.hpp"

namespace copyplan::bench {
namespace {

using Grid = std::vector<Index>;  // Ranks along each axis.
constexpr Index kSide = 1 << 14;

Index ranks_in(const Grid& grid) {
  Index ranks = 1;
  for (const Index count : grid) ranks *= count;
  return ranks;
}

Box part_of(const Grid& grid, Index rank) {
  Box box;
  for (std::size_t axis = grid.size(); axis-- > 0; rank /= grid[axis]) {
    const Index at = rank % grid[axis];
    box[axis] = {kSide * at / grid[axis], kSide * (at + 1) / grid[axis]};
  }
  return box;
}

double median_ms(const auto& work) {
  return median({nanoseconds_of(work), nanoseconds_of(work), nanoseconds_of(work)}) / 1e6;
}

// Each rank holds its part of one grid and reads its part of another or, if they are the same,
// the halo around it.
void dry_run(const char* name, const Grid& held, const Grid& wanted) {
  const Index ranks = ranks_in(held);
  const Shape shape(Grid(held.size(), kSide), sizeof(double));
  Directory directory(shape);
  std::vector<Request> reads;
  for (std::uint32_t rank = 0; rank < ranks; ++rank) {
    const Box own = part_of(held, rank);
    Replica reader{.memory = host(rank), .window = part_of(wanted, rank)};
    if (held == wanted) {
      reader.window = intersection(own.grown(1), shape.whole());
      reader.valid = own;
    } else {
      directory.add_replica({.memory = host(rank), .window = own, .valid = own});
    }
    reads.push_back({directory.add_replica(reader), reader.window});
  }

  Planner planner;
  Schedule schedule;
  const double plan = median_ms([&] { planner.plan_together(directory, reads, {}, schedule); });
  const double commit = nanoseconds_of([&] { directory.commit(schedule); }) / 1e6;

  std::vector<MpiPlacement> placements =
      mpi_placements(directory, [](Memory memory) { return static_cast<int>(memory.number); });
  std::byte untouched{};
  for (MpiPlacement& placement : placements) {
    placement.storage = {host(), &untouched, placement.layout.bytes()};
  }
  std::size_t waves = 0;
  const double share = median_ms([&] {
    const int count = static_cast<int>(ranks);
    const MpiArray array{schedule, placements};
    waves = mpi::Share({&array, 1}, count / 2 + 2, count).parcels.back().wave + 1;
    mpi::Digest().add(array);
  });
  fmt::print("{:<16} {:>6} {:>8} {:>6} {:>10.2f} {:>10.2f} {:>10.2f}\n", name, ranks,
             schedule.size(), waves, plan, commit, share);
  std::fflush(stdout);
}

}  // namespace
}  // namespace copyplan::bench

int main() {
  using namespace copyplan::bench;
  fmt::print("{:<16} {:>6} {:>8} {:>6} {:>10} {:>10} {:>10}\n", "case", "ranks", "copies", "waves",
             "plan ms", "commit ms", "share ms");
  for (const Grid& grid : {Grid{8, 8}, {16, 16}, {32, 32}}) dry_run("2D halo", grid, grid);
  for (const Grid& grid : {Grid{4, 4, 4}, {4, 8, 8}, {8, 8, 16}}) dry_run("3D halo", grid, grid);
  // With two replicas a rank, the directory is full at 512 ranks.
  for (const Grid& grid : {Grid{8, 8}, {16, 16}, {16, 32}}) {
    dry_run("rows to tiles", {ranks_in(grid), 1}, grid);
  }
  for (const copyplan::Index ranks : {64U, 256U, 512U}) {
    dry_run("rows to columns", {ranks, 1}, {1, ranks});
  }
}

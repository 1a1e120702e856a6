// A dry run of what each rank pays before a byte moves, as ranks grow. It starts no ranks.

#include <fmt/format.h>

#include "copyplan/planner.hpp"
#include "copyplan/planner/local_array.hpp"
#include "mpi/own_reads.hpp"
#include "mpi/share.hpp"
#include "race.hpp"

namespace copyplan::bench {
namespace {

// All ranks' replicas and reads, on nodes of eight ranks.
struct Job {
  Job(const Shape& shape, Index ranks) : directory(shape, topology_of(ranks)), reads(ranks) {}

  static Topology topology_of(Index ranks) {
    std::vector<int> nodes(ranks);
    for (Index rank = 0; rank < ranks; ++rank) nodes[rank] = static_cast<int>(rank / 8);
    return mpi_topology(nodes);
  }
  void add(std::uint32_t rank, const LocalPiece& piece, const Box& held) {
    Replica replica = piece.replica(gpu(rank));
    if (!held.empty()) replica.valid = held;
    const ReplicaId id = directory.add_replica(replica);
    if (held != replica.window) reads[rank].push_back({id, replica.window});
  }

  Directory directory;
  std::vector<std::vector<Request>> reads;  // By rank.
};

// A cube of tiles of 64^3, each with one layer of ghost cells.
Job periodic_halo(Index tiles) {
  constexpr Index kTile = 64;
  const Shape grid(std::vector(3, tiles * kTile), sizeof(double));
  Job job(grid, tiles * tiles * tiles);
  const auto span_at = [](Index place) { return Range{place * kTile, (place + 1) * kTile}; };
  for (std::uint32_t rank = 0; rank < job.reads.size(); ++rank) {
    const Box tile{span_at(rank / tiles / tiles), span_at(rank / tiles % tiles),
                   span_at(rank % tiles)};
    Box held = tile;
    for (const LocalPiece& piece :
         periodic_tile(grid, tile, std::vector<Ghosts>(3, {1, 1})).pieces) {
      job.add(rank, piece, std::exchange(held, Box(0, 0)));
    }
  }
  return job;
}

// Each rank of a square grid has `each` x `each` blocks of 256 x 256, and wants one tile.
Job blocks_to_tiles(Index side, Index each) {
  constexpr Index kBlock = 256;
  const Shape matrix(std::vector(2, side * each * kBlock), sizeof(double));
  Job job(matrix, side * side);
  const auto part_of = [&](Index rank, Index block) {
    return block_cyclic(matrix, {{block, side}, {block, side}}, rank / side, rank % side);
  };
  for (std::uint32_t rank = 0; rank < job.reads.size(); ++rank) {
    for (const LocalPiece& block : part_of(rank, kBlock).pieces) {
      job.add(rank, block, block.layout.window());
    }
    job.add(rank, part_of(rank, each * kBlock).pieces.front(), Box(0, 0));
  }
  return job;
}

double ms_of(const auto& work) { return nanoseconds_of(work) / 1e6; }

void dry_run(const char* name, const std::function<Job()>& make) {
  std::optional<Job> made;
  std::vector<MpiPlacement> placements;
  const double describe =
      ms_of([&] { placements = placements_by_number(made.emplace(make()).directory); });
  const Job& job = made.value();
  std::byte untouched{};
  for (MpiPlacement& placement : placements) {
    placement.storage = {host(), &untouched, placement.layout.bytes()};
  }
  const auto ranks = static_cast<int>(job.reads.size());
  const int me = ranks / 2;

  // Every rank plans for all.
  std::vector<Request> reads;
  for (const std::vector<Request>& own : job.reads)
    reads.insert(reads.end(), own.begin(), own.end());
  Planner planner;
  Schedule whole;
  const double plan_all = ms_of([&] { planner.plan_together(job.directory, reads, {}, whole); });
  const double share_all = ms_of([&] {
    const MpiArray array{whole, placements};
    mpi::Digest().add(array);
    const mpi::Share share({&array, 1}, me, ranks);
  });

  // Every rank plans its own reads, and gets letters from those that read from it.
  mpi::Communicator::Letters asked;
  Schedule own;
  const std::array arrays{MpiArray{own, placements}};
  std::vector<double> plan_own;
  for (int rank = 0; const std::vector<Request>& its_reads : job.reads) {
    plan_own.push_back(ms_of([&] { planner.plan_together(job.directory, its_reads, {}, own); }));
    mpi::Communicator::Letters letters = mpi::OwnReads().ask(arrays, rank, ranks);
    if (letters.contains(me)) asked[rank] = letters[me];
    ++rank;
  }
  planner.plan_together(job.directory, job.reads[static_cast<std::size_t>(me)], {}, own);
  const double share_own = ms_of([&] {
    mpi::OwnReads joiner;
    static_cast<void>(joiner.ask(arrays, me, ranks));
    const mpi::Share share(joiner.join(arrays, asked), me, ranks);
  });
  fmt::print("{:<16} {:>6} {:>9} {:>8} {:>9.1f} {:>9.1f} {:>9.1f} {:>9.3f} {:>9.3f}\n", name, ranks,
             placements.size(), whole.size(), describe, plan_all, share_all, median(plan_own),
             share_own);
  std::fflush(stdout);
}

}  // namespace
}  // namespace copyplan::bench

int main() {
  using namespace copyplan::bench;
  fmt::print("{:<16} {:>6} {:>9} {:>8} {:>9} {:>9} {:>9} {:>9} {:>9}\n", "case, in ms", "ranks",
             "replicas", "copies", "describe", "plan all", "bind all", "plan own", "bind own");
  for (const unsigned tiles : {4U, 8U, 16U}) {
    dry_run("periodic halo", [=] { return periodic_halo(tiles); });
  }
  for (const unsigned side : {8U, 16U, 64U}) {
    dry_run("blocks to tiles", [=] { return blocks_to_tiles(side, 4); });
  }
}

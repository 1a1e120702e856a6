// Redistributes a matrix from row blocks to tiles, then exchanges the tiles' halos a few times.

#include <array>

#include "job.hpp"

using namespace copyplan;
using namespace copyplan::examples;

namespace {

using Value = std::uint32_t;
constexpr Index kSide = 1000;
constexpr Value kSteps = 3;
const Shape kMatrix({kSide, kSide}, sizeof(Value));

// What a box of the matrix holds at a step.
std::vector<Value> values(const Box& box, Value step) {
  std::vector<Value> list;
  for (Index row = box[0].begin; row < box[0].end; ++row) {
    for (Index column = box[1].begin; column < box[1].end; ++column) {
      list.push_back(static_cast<Value>((step * kSide + row) * kSide + column));
    }
  }
  return list;
}

// Stands in for a kernel that computes a box of a replica.
void compute(Backend& local, const MpiPlacement& replica, const Box& box, Value step) {
  const std::vector<Value> list = values(box, step);
  const Layout dense(kMatrix, box);
  local.copy({{host(), list.data(), dense.bytes()},
              replica.storage,
              0,
              replica.layout.offset(box),
              strided(box, dense, replica.layout)});
}

void check(Backend& local, const MpiPlacement& replica, Value step) {
  std::vector<Value> found(replica.layout.window().size());
  local.copy({replica.storage, {host(), found.data(), replica.layout.bytes()}});
  if (found != values(replica.layout.window(), step)) {
    throw std::runtime_error("a tile is wrong at step " + std::to_string(step));
  }
}

std::string run(Backend& local) {
  MpiBackend mpi(MPI_COMM_WORLD, local);
  const auto me = static_cast<unsigned>(mpi.rank());
  const auto ranks = static_cast<unsigned>(mpi.ranks());
  std::array<int, 2> grid{};
  MPI_Dims_create(mpi.ranks(), 2, grid.data());
  const auto across = static_cast<unsigned>(grid[0]);
  const unsigned down = ranks / across;
  const auto tile_of = [&](unsigned rank) {
    return Box{part(kSide, rank / across, down), part(kSide, rank % across, across)};
  };

  // Every rank describes all ranks. Rank N owns the memory gpuN.
  Directory directory(kMatrix, mpi.topology());
  std::vector<ReplicaId> blocks;
  std::vector<ReplicaId> tiles;
  std::vector<Request> tiles_with_halos;
  for (unsigned rank = 0; rank < ranks; ++rank) {
    const Box rows{part(kSide, rank, ranks), {0, kSide}};
    const Box window = intersection(tile_of(rank).grown(1), kMatrix.whole());
    blocks.push_back(directory.add_replica({.memory = gpu(rank), .window = rows, .valid = rows}));
    tiles.push_back(directory.add_replica({.memory = gpu(rank), .window = window}));
    tiles_with_halos.push_back({tiles.back(), window});
  }

  // Each allocates only its own replicas.
  std::vector<MpiPlacement> placements = mpi_placements(directory, owner_of);
  MpiPlacement& my_block = placements[blocks[me]];
  MpiPlacement& my_tile = placements[tiles[me]];
  const OwnedStorage block_storage(local, gpu(0), my_block.layout.bytes());
  const OwnedStorage tile_storage(local, gpu(0), my_tile.layout.bytes());
  my_block.storage = block_storage;
  my_tile.storage = tile_storage;
  compute(local, my_block, my_block.layout.window(), 0);

  Planner planner;
  const Schedule redistribution = planner.plan_together(directory, tiles_with_halos);
  directory.commit(redistribution);
  mpi.run(redistribution, placements);
  check(local, my_tile, 0);

  // Every step overwrites the same tiles, so one schedule serves all steps.
  for (unsigned rank = 0; rank < ranks; ++rank) directory.overwrite(tiles[rank], tile_of(rank));
  const Schedule halos = planner.plan_together(directory, tiles_with_halos);
  directory.commit(halos);
  MpiExchange exchange = mpi.prepare(halos, placements);
  for (Value step = 1; step <= kSteps; ++step) {
    compute(local, my_tile, tile_of(me), step);
    exchange.run();
    check(local, my_tile, step);
  }

  return std::to_string(redistribution.bytes()) + " bytes redistributed, " +
         std::to_string(kSteps) + " exchanges of " + std::to_string(halos.bytes()) + " bytes";
}

}  // namespace

int main(int argc, char** argv) { return run_job(run, argc, argv); }

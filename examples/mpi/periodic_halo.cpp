// Exchanges the ghost cells of a periodic 3D grid, while each rank computes its tile's core.

#include <array>

#include "copyplan/planner/local_array.hpp"
#include "job.hpp"

using namespace copyplan;
using namespace copyplan::examples;

namespace {

using Value = std::uint32_t;
constexpr Index kSide = 96;
constexpr Index kDepth = 2;
constexpr Value kSteps = 3;
const Shape kGrid({kSide, kSide, kSide}, sizeof(Value));

// What a box of cells holds at a step. Its indices wrap around.
std::vector<Value> values(const Box& box, Value step) {
  std::vector<Value> list;
  for (Index z = box[0].begin; z < box[0].end; ++z) {
    for (Index y = box[1].begin; y < box[1].end; ++y) {
      for (Index x = box[2].begin; x < box[2].end; ++x) {
        list.push_back(static_cast<Value>(((step * kSide + z % kSide) * kSide + y % kSide) * kSide +
                                          x % kSide));
      }
    }
  }
  return list;
}

Box tile_of(unsigned rank, int ranks) {
  std::array<int, 3> grid{};
  MPI_Dims_create(ranks, 3, grid.data());
  Box tile = kGrid.whole();
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const auto parts = static_cast<unsigned>(grid.at(axis));
    tile[axis] = part(kSide, rank % parts, parts);
    rank /= parts;
  }
  return tile;
}

// Stands in for a kernel that computes a box of a replica.
void compute(Backend& local, const MpiPlacement& replica, const Box& box, Value step,
             Stream stream) {
  const std::vector<Value> list = values(box, step);
  const Layout dense(kGrid, box);
  local.submit({{host(), list.data(), dense.bytes()},
                replica.storage,
                0,
                replica.layout.offset(box),
                strided(box, dense, replica.layout)},
               stream);
  local.synchronize(stream);
}

std::string run(Backend& local) {
  MpiBackend mpi(MPI_COMM_WORLD, local);
  const auto me = static_cast<unsigned>(mpi.rank());
  const std::vector<Ghosts> ghosts(3, {kDepth, kDepth});

  // A tile is one allocation and several replicas: its middle, and the ghost cells that wrap.
  Directory directory(kGrid, mpi.topology());
  std::vector<Request> reads;
  ReplicaId my_first = 0;
  for (unsigned rank = 0; std::cmp_less(rank, mpi.ranks()); ++rank) {
    const Box tile = tile_of(rank, mpi.ranks());
    const auto first = static_cast<ReplicaId>(reads.size());
    for (const LocalPiece& piece : periodic_tile(kGrid, tile, ghosts).pieces) {
      reads.push_back({directory.add_replica(piece.replica(gpu(rank))), piece.layout.window()});
    }
    directory.mark_valid(first, tile);
    if (rank == me) my_first = first;
  }

  const Box tile = tile_of(me, mpi.ranks());
  const LocalArray array = periodic_tile(kGrid, tile, ghosts);
  const OwnedStorage storage(local, gpu(0), array.layout.bytes());
  std::vector<MpiPlacement> placements = mpi_placements(directory, owner_of);
  for (ReplicaId id = my_first; const LocalPiece& piece : array.pieces) {
    void* const first = static_cast<std::byte*>(storage.get().data) + piece.offset;
    placements[id++].storage = {gpu(0), first, piece.bytes()};
  }
  MpiExchange exchange = mpi.prepare(Planner().plan_together(directory, reads), placements);

  Box core = tile;    // No other tile's ghost cells show it.
  Box padded = tile;  // One period further on, so that no index is negative.
  for (std::size_t axis = 0; axis < 3; ++axis) {
    core[axis] = {tile[axis].begin + kDepth, tile[axis].end - kDepth};
    padded[axis] = {kSide + tile[axis].begin - kDepth, kSide + tile[axis].end + kDepth};
  }
  const MpiPlacement& middle = placements[my_first];
  const OwnedStream stream(local, gpu(0));
  for (Value step = 1; step <= kSteps; ++step) {
    compute(local, middle, tile, step, stream);
    compute(local, middle, core, 0, stream);  // The core is not up to date yet.
    exchange.start(stream);
    compute(local, middle, core, step, stream);
    exchange.wait();

    std::vector<Value> found(padded.size());
    local.copy({storage, {host(), found.data(), array.layout.bytes()}});
    if (found != values(padded, step)) throw std::runtime_error("a tile is wrong");
  }
  return std::to_string(kSteps) + " exchanges among " + std::to_string(reads.size()) + " replicas";
}

}  // namespace

int main(int argc, char** argv) { return run_job(run, argc, argv); }

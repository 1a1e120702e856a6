// Reshards the weights of a model from rows to columns, all in one exchange. Each rank plans only
// its own reads.

#include <deque>

#include "job.hpp"

using namespace copyplan;
using namespace copyplan::examples;

namespace {

using Weight = std::uint32_t;
constexpr Index kTensors = 200;

std::vector<Weight> weights(Index tensor, const Box& box) {
  std::vector<Weight> list;
  for (Index row = box[0].begin; row < box[0].end; ++row) {
    for (Index column = box[1].begin; column < box[1].end; ++column) {
      list.push_back(static_cast<Weight>(tensor << 20 | row << 10 | column));
    }
  }
  return list;
}

// One tensor: all ranks' shards of it, and this rank's storage.
struct Tensor {
  Tensor(Backend& local, const MpiBackend& mpi, Index number) {
    const Index height = 64 + number % 7 * 16;
    const Index width = 50 + number % 11 * 20;
    const auto ranks = static_cast<std::uint32_t>(mpi.ranks());
    Directory directory(Shape({height, width}, sizeof(Weight)), mpi.topology());
    for (std::uint32_t rank = 0; rank < ranks; ++rank) {
      const Box held{part(height, rank, ranks), {0, width}};
      const Box wanted{{0, height}, part(width, rank, ranks)};
      directory.add_replica({.memory = gpu(rank), .window = held, .valid = held});
      directory.add_replica({.memory = gpu(rank), .window = wanted});
    }
    const ReplicaId my_rows = 2 * static_cast<ReplicaId>(mpi.rank());
    const ReplicaId my_columns = my_rows + 1;
    window = directory.window(my_columns);
    my_reads = directory.plan({my_columns, window});

    placements = mpi_placements(directory, owner_of);
    rows = OwnedStorage(local, gpu(0), directory.layout(my_rows).bytes());
    columns = OwnedStorage(local, gpu(0), directory.layout(my_columns).bytes());
    placements[my_rows].storage = rows;
    placements[my_columns].storage = columns;
    local.copy(
        {{host(), weights(number, directory.window(my_rows)).data(), rows.get().bytes}, rows});
  }

  Box window;  // Of the columns.
  Schedule my_reads;
  std::vector<MpiPlacement> placements;
  OwnedStorage rows;
  OwnedStorage columns;
};

std::string reshard(Backend& local) {
  MpiBackend mpi(MPI_COMM_WORLD, local, {.staging_bytes = 64 << 20});
  std::deque<Tensor> model;
  for (Index number = 0; number < kTensors; ++number) model.emplace_back(local, mpi, number);

  std::vector<MpiArray> arrays;
  arrays.reserve(model.size());
  for (const Tensor& tensor : model) arrays.push_back({tensor.my_reads, tensor.placements});
  MpiExchange exchange = mpi.prepare_own_reads(arrays);
  exchange.run();

  for (Index number = 0; const Tensor& tensor : model) {
    std::vector<Weight> found(tensor.window.size());
    local.copy({tensor.columns, {host(), found.data(), tensor.columns.get().bytes}});
    if (found != weights(number++, tensor.window)) throw std::runtime_error("a tensor is wrong");
  }
  return std::to_string(kTensors) + " tensors from rows to columns";
}

}  // namespace

int main(int argc, char** argv) { return run_job(reshard, argc, argv); }

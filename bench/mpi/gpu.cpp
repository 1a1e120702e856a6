// Times rows to columns in device memory, among the ranks of one machine. docs/mpi.md has the
// method.

#include <fmt/format.h>

#include <numeric>

#include "copyplan/backends/cuda.hpp"
#include "copyplan/planner.hpp"
#include "pull.hpp"
#include "race.hpp"

namespace copyplan::bench {
namespace {

using Word = std::uint32_t;

void check(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

// One rank's rows and columns, and the two ways to get one from the other by hand.
class ByHand {
 public:
  ByHand(Backend& local, Memory memory, const MpiBackend& mpi, Index side)
      : me_(static_cast<unsigned>(mpi.rank())),
        ranks_(static_cast<unsigned>(mpi.ranks())),
        part_(static_cast<unsigned>(side / ranks_)),
        bytes_(side * part_ * sizeof(Word)),
        rows_(local, memory, bytes_),
        columns_(local, memory, bytes_),
        out_(local, host(), bytes_),
        in_(local, host(), bytes_),
        stream_(local, memory) {
    std::vector<cudaIpcMemHandle_t> handles(ranks_);
    check(cudaIpcGetMemHandle(&handles[me_], rows().data));
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, handles.data(), sizeof handles[0], MPI_BYTE,
                  MPI_COMM_WORLD);
    for (unsigned rank = 0; rank < ranks_; ++rank) {
      void* first = rows().data;
      if (rank != me_) {
        check(cudaIpcOpenMemHandle(&first, handles[rank], cudaIpcMemLazyEnablePeerAccess));
        mappings_.emplace_back(first, cudaIpcCloseMemHandle);
      }
      blocks_.of_rank[rank] = first;
    }
  }

  [[nodiscard]] Storage rows() const { return rows_; }
  [[nodiscard]] Storage columns() const { return columns_; }
  [[nodiscard]] Stream stream() const { return stream_.get(); }

  void stage() const {
    const std::size_t width = part_ * sizeof(Word);
    for (std::size_t rank = 0; rank < ranks_; ++rank) {
      check(cudaMemcpy2DAsync(static_cast<char*>(out_.get().data) + rank * part_ * width, width,
                              static_cast<char*>(rows().data) + rank * width, ranks_ * width, width,
                              part_, cudaMemcpyDefault, stream_));
    }
    check(cudaStreamSynchronize(stream_));
    const auto count = static_cast<int>(part_ * part_);
    MPI_Alltoall(out_.get().data, count, MPI_UINT32_T, in_.get().data, count, MPI_UINT32_T,
                 MPI_COMM_WORLD);
    check(cudaMemcpyAsync(columns().data, in_.get().data, bytes_, cudaMemcpyDefault, stream_));
    check(cudaStreamSynchronize(stream_));
  }

  void pull() const {
    const unsigned words = part_ / 4;
    MPI_Barrier(MPI_COMM_WORLD);
    pull_columns(blocks_, part_, ranks_, me_ * words, words, columns().data, stream_);
    check(cudaStreamSynchronize(stream_));
    MPI_Barrier(MPI_COMM_WORLD);
  }

 private:
  unsigned me_;
  unsigned ranks_;
  unsigned part_;
  std::uint64_t bytes_;
  OwnedStorage rows_;
  OwnedStorage columns_;
  OwnedStorage out_;
  OwnedStorage in_;
  OwnedStream stream_;
  std::vector<std::shared_ptr<void>> mappings_;
  RowBlocks blocks_{};
};

void measure(Report& report, Backend& local, Memory memory, MpiBackend& mpi, Index side) {
  constexpr int kTurns = 11;
  const std::string name = fmt::format("rows to columns {0}x{0}", side);
  if (!report.wants(name)) return;
  const auto me = static_cast<Index>(mpi.rank());
  const Index part = side / static_cast<Index>(mpi.ranks());
  require(side % part == 0 && part % 4 == 0 && mpi.ranks() <= RowBlocks::kMostRanks,
          "this benchmark takes 2, 4, 8 or 16 ranks");
  Directory directory(Shape({side, side}, sizeof(Word)));
  std::vector<Request> reads;
  for (std::uint32_t rank = 0; std::cmp_less(rank, mpi.ranks()); ++rank) {
    const Box rows{{rank * part, (rank + 1) * part}, {0, side}};
    const Box columns{rows[1], rows[0]};
    directory.add_replica({.memory = gpu(rank), .window = rows, .valid = rows});
    reads.push_back({directory.add_replica({.memory = gpu(rank), .window = columns}), columns});
  }
  const ByHand by_hand(local, memory, mpi, side);
  std::vector<MpiPlacement> placements = placements_by_number(directory);
  placements[2 * me].storage = by_hand.rows();
  placements[2 * me + 1].storage = by_hand.columns();
  MpiExchange exchange = mpi.prepare(Planner().plan_together(directory, reads), placements);
  const std::vector<Contestant> contestants{[&] { by_hand.stage(); }, [&] { by_hand.pull(); },
                                            [&] { exchange.run(by_hand.stream()); }};

  std::vector<Word> words(side * part);
  const Storage on_host{host(), words.data(), words.size() * sizeof(Word)};
  for (Word salt = 0; const Contestant& work : contestants) {
    std::iota(words.begin(), words.end(), static_cast<Word>(me * words.size()) + ++salt);
    local.copy({on_host, by_hand.rows()});
    work();
    local.copy({by_hand.columns(), on_host});
    bool is_right = true;
    for (Index i = 0; i < words.size(); ++i) {
      is_right &= words[i] == i / part * side + me * part + i % part + salt;
    }
    require(is_right, name + ": a result is wrong");
  }
  const std::vector<double> ns = race(contestants, kTurns);
  if (me != 0) return;
  report.add({name, "mpi-gpu", ns[0] < ns[1] ? "staged" : "IPC kernel", std::min(ns[0], ns[1]),
              ns[2],
              fmt::format("staged {:.0f} us, IPC kernel {:.0f} us", ns[0] / 1e3, ns[1] / 1e3)});
}

void run(Report& report) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int device = rank % std::max(CudaBackend::device_count(), 1);
  CudaBackend local({.devices = {device}});
  check(cudaSetDevice(device));
  MpiBackend mpi(MPI_COMM_WORLD, local);
  for (const Index side : {256U, 512U, 2048U, 8192U}) measure(report, local, gpu(0), mpi, side);
}

}  // namespace
}  // namespace copyplan::bench

int main(int argc, char** argv) {
  using namespace copyplan::bench;
  return main_on_ranks(run, "Times exchanges of device memory against hand-written ones", argc,
                       argv);
}

#include <cublas_v2.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <thread>

#include "copyplan/backends/host.hpp"
#include "cuda/by_hand.hpp"

namespace copyplan::bench {
namespace {

// Products of bf16 matrices, `rows` x 4,096 by 4,096 x 14,336, on a stream of their own.
class Products {
 public:
  explicit Products(CudaBackend& backend)
      : stream(backend, gpu(0)), matrices_(backend, gpu(0), 3 * kMatrixBytes) {
    const std::array<std::uint16_t, 7> values{0x3f12, 0xbe9a, 0x3d77, 0xbf31,
                                              0x3ec5, 0xbd08, 0x3e5b};
    backend.fill(
        {matrices_, 0, Strided(3 * kMatrixBytes / 14 * 14), std::as_bytes(std::span(values))},
        stream);
    if (cublasCreate(&handle_) != CUBLAS_STATUS_SUCCESS) throw std::runtime_error("no cuBLAS");
    cublasSetStream(handle_, stream);
  }
  Products(const Products&) = delete;
  Products& operator=(const Products&) = delete;
  ~Products() { cublasDestroy(handle_); }

  void queue(int rows, int count) const {
    const float one = 1;
    const float zero = 0;
    auto* const first = static_cast<std::byte*>(matrices_.get().data);
    for (int i = 0; i < count; ++i) {
      const cublasStatus_t status = cublasGemmEx(
          handle_, CUBLAS_OP_T, CUBLAS_OP_N, kColumns, rows, kInner, &one, first, CUDA_R_16BF,
          kInner, first + kMatrixBytes, CUDA_R_16BF, kInner, &zero, first + 2 * kMatrixBytes,
          CUDA_R_16BF, kColumns, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
      if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error("cuBLAS failed");
    }
  }

  OwnedStream stream;

 private:
  static constexpr int kInner = 4096;
  static constexpr int kColumns = 14336;
  static constexpr std::uint64_t kMatrixBytes = std::uint64_t{2} * kInner * kColumns;

  OwnedStorage matrices_;
  cublasHandle_t handle_ = nullptr;
};

// A swap of 1 GiB in shuffled blocks of 32 KiB starts first, and lasts through the products.
void race_beside_products(Track& track, Report& report, const Products& products,
                          const Route& route, int rows) {
  const std::string name = fmt::format("{} beside {}-row GEMMs", route.name, rows);
  if (!report.wants(name)) return;
  const int count = rows < 1000 ? 400 : 24;
  constexpr Index kBlocks = kGiB / (32 * kKiB);
  const std::vector<unsigned> sources = shuffled_sample(track.random, kBlocks, kBlocks);
  const std::vector<unsigned> targets = shuffled_sample(track.random, kBlocks, kBlocks);
  const Transfer swap =
      Transfer::rows(track.shifted(track.arenas.source(route.from)),
                     track.shifted(track.arenas.target(route.to)), 32 * kKiB, sources, targets);
  const auto compute = [&] {
    products.queue(rows, count);
    must(cudaStreamSynchronize(products.stream));
  };
  const auto copy = [&] { track.backend.submit(swap, track.stream); };
  std::array<std::vector<double>, 4> times;
  for (int round = 0; round < 5; ++round) {
    times[0].push_back(nanoseconds_of(compute));
    times[1].push_back(track.time(copy));
    Fence copied;
    std::atomic<bool> is_queued = false;
    std::jthread watcher([&] {
      while (!is_queued) std::this_thread::yield();
      times[3].back() += nanoseconds_of([&] { copied.wait(); });
    });
    times[3].push_back(nanoseconds_of([&] {
      copy();
      copied = track.backend.fence(track.stream);
    }));
    is_queued = true;
    times[2].push_back(nanoseconds_of(compute));
  }
  track.check(route, {&swap, 1});
  report.add({name, "GEMMs beside", "alone", median(times[0]), median(times[2])});
  report.add({name, "copy beside", "alone", median(times[1]), median(times[3])});
}

// OpenMP's threads spin for some milliseconds after a parallel region, one on every core.
void race_beside_spinning(Track& track, Report& report, const Route& route) {
  const std::string name = fmt::format("{} 64 MiB after OpenMP", route.name);
  if (!report.wants(name)) return;
  const unsigned cores = HostBackend().threads();
  const Transfer transfer(track.shifted(track.arenas.source(route.from)),
                          track.shifted(track.arenas.target(route.to)), Block{0, 0, 64 * kMiB});
  const auto copy = [&] { track.backend.submit(transfer, track.stream); };
  std::vector<double> alone;
  std::vector<double> beside;
  for (int round = 0; round < 15; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    alone.push_back(track.time(copy));
    std::atomic<unsigned> arrived = 0;
    for (int region = 0; region < 100; ++region) {
#pragma omp parallel num_threads(cores)
      ++arrived;
    }
    beside.push_back(track.time(copy));
  }
  track.check(route, {&transfer, 1});
  report.add({name, "guest", "alone", median(alone), median(beside)});
}

void race_into_fresh_pages(Track& track, Report& report) {
  const std::string name = "dev>pageable 1 GiB into fresh pages";
  if (!report.wants(name)) return;
  ByHand by_hand(track);
  std::array<std::vector<double>, 2> times;
  for (std::size_t round = 0; round < 6; ++round) {
    void* const pages =
        mmap(nullptr, kGiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    Work work;
    work.transfers.emplace_back(track.arenas.source(Place::device), Storage{host(), pages, kGiB},
                                Block{0, 0, kGiB});
    by_hand.load(work);
    times.at(round % 2).push_back(track.time([&] {
      round % 2 == 0 ? by_hand.staged(false) : track.backend.submit(work.transfers, track.stream);
    }));
    const bool is_right = std::memcmp(pages, track.arenas.source(Place::pageable).data, kGiB) == 0;
    munmap(pages, kGiB);
    if (!is_right) throw std::runtime_error("a copy left wrong bytes");
  }
  report.add({name, "guest", "staged", median(times[0]), median(times[1])});
}

}  // namespace

void race_neighbours(Track& track, Report& report) {
  const Products products(track.backend);
  for (const Route& route : std::span(kRoutes).first(2)) {
    for (const int rows : {32, 4096}) race_beside_products(track, report, products, route, rows);
  }
  for (const Route& route : std::span(kRoutes).last(2)) race_beside_spinning(track, report, route);
  race_into_fresh_pages(track, report);
}

}  // namespace copyplan::bench

// What only ranks on a real GPU can show. They all use the first.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <atomic>
#include <numeric>
#include <thread>

#include "copyplan/backends/cuda.hpp"
#include "copyplan/planner.hpp"
#include "line.hpp"

namespace copyplan {
namespace {

using Word = std::uint32_t;

bool lacks_gpu() { return CudaBackend::device_count() == 0; }

TEST_CASE("there is no GPU" * doctest::skip(!lacks_gpu())) {
  MESSAGE("skipped: this machine has no NVIDIA GPU with a driver");
}

// Every rank holds a part of an array, and reads the next rank's into a second replica.
struct Shift {
  static constexpr Index kPart = 1 << 19;
  static constexpr Index kBytes = kPart * sizeof(Word);

  Shift() {
    const auto ranks = static_cast<std::uint32_t>(rank_count());
    Directory directory(Shape({kPart * ranks}, sizeof(Word)));
    std::vector<Request> reads;
    for (std::uint32_t rank = 0; rank < ranks; ++rank) {
      const Range own{kPart * rank, kPart * (rank + 1)};
      const Range next{own.end % (kPart * ranks), own.end % (kPart * ranks) + kPart};
      directory.add_replica({.memory = gpu(rank), .window = own, .valid = own});
      reads.push_back({directory.add_replica({.memory = gpu(rank), .window = next}), next});
    }
    schedule = Planner().plan_together(directory, reads);
    placements = mpi_placements(directory, rank_of);
  }

  MpiExchange prepare(void* held) {
    source = {gpu(0), held, kBytes};
    placements[2 * static_cast<std::size_t>(my_rank())].storage = source;
    placements[2 * static_cast<std::size_t>(my_rank()) + 1].storage = target;
    return mpi.prepare(schedule, placements);
  }
  [[nodiscard]] std::vector<Word> part_of(int rank) const {
    std::vector<Word> words(kPart);
    std::iota(words.begin(), words.end(), static_cast<Word>(rank % rank_count()) * kPart + salt);
    return words;
  }
  void write_anew() {
    ++salt;
    local.copy({{host(), part_of(my_rank()).data(), kBytes}, source});
    sent().clear();
  }
  // Returns whether the bytes went past MPI.
  bool check_arrived() {
    std::vector<Word> found(kPart);
    local.copy({target, {host(), found.data(), kBytes}});
    CHECK(found == part_of(my_rank() + 1));
    CHECK(cudaGetLastError() == cudaSuccess);
    return std::ranges::all_of(sent(), [](const Sent& message) { return message.bytes == 1; });
  }
  bool runs_directly(MpiExchange& exchange) {
    write_anew();
    exchange.run(stream.get());
    return check_arrived();
  }

  CudaBackend local{{.devices = {0}}};
  MpiBackend mpi{MPI_COMM_WORLD, local};
  OwnedStream stream{local, gpu(0)};
  OwnedStorage target{local, gpu(0), kBytes};
  Storage source;
  Schedule schedule;
  std::vector<MpiPlacement> placements;
  Word salt = 0;
};

TEST_CASE_FIXTURE(Shift, "parts of a larger allocation are read directly, by several exchanges" *
                             doctest::skip(lacks_gpu())) {
  const OwnedStorage arena(local, gpu(0), 4 * kBytes);
  std::byte* const first = static_cast<std::byte*>(arena.get().data);
  std::optional<MpiExchange> earlier = prepare(first + 2 * kBytes + 4);
  CHECK(runs_directly(*earlier));
  MpiExchange later = prepare(first + 512);
  earlier.reset();
  CHECK(runs_directly(later));
}

TEST_CASE_FIXTURE(Shift, "a pool's memory is staged" * doctest::skip(lacks_gpu())) {
  void* pooled = nullptr;
  CHECK(cudaMallocAsync(&pooled, kBytes, nullptr) == cudaSuccess);
  local.synchronize({});
  MpiExchange exchange = prepare(pooled);
  CHECK(!runs_directly(exchange));
  cudaFree(pooled);
}

// The program must start without a driver, so it cannot link these calls.
#define DRIVER(name) \
  reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

TEST_CASE_FIXTURE(Shift, "mapped virtual memory is staged" * doctest::skip(lacks_gpu())) {
  CUmemAllocationProp kind{};
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  const CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle memory = 0;
  CUdeviceptr first = 0;
  CHECK(cudaSetDevice(0) == cudaSuccess);
  CHECK(DRIVER(cuMemCreate)(&memory, kBytes, &kind, 0) == CUDA_SUCCESS);
  CHECK(DRIVER(cuMemAddressReserve)(&first, kBytes, 0, 0, 0) == CUDA_SUCCESS);
  CHECK(DRIVER(cuMemMap)(first, kBytes, 0, memory, 0) == CUDA_SUCCESS);
  CHECK(DRIVER(cuMemSetAccess)(first, kBytes, &access, 1) == CUDA_SUCCESS);
  MpiExchange exchange = prepare(std::bit_cast<void*>(first));
  CHECK(!runs_directly(exchange));
  DRIVER(cuMemUnmap)(first, kBytes);
  DRIVER(cuMemAddressFree)(first, kBytes);
  DRIVER(cuMemRelease)(memory);
}

TEST_CASE_FIXTURE(Shift, "memory that was freed is not read, and its successor is" *
                             doctest::skip(lacks_gpu())) {
  OwnedStorage held(local, gpu(0), kBytes);
  MpiExchange stale = prepare(held.get().data);
  CHECK(runs_directly(stale));
  held = {};
  held = OwnedStorage(local, gpu(0), kBytes);
  CHECK_REFUSED(invalid_argument, "has been freed", stale.run(stream.get()));
  MpiExchange fresh = prepare(held.get().data);
  CHECK(runs_directly(fresh));
}

TEST_CASE_FIXTURE(Shift, "a run that was started ends while its stream is held up" *
                             doctest::skip(lacks_gpu())) {
  const OwnedStorage held(local, gpu(0), kBytes);
  MpiExchange exchange = prepare(held.get().data);
  write_anew();
  exchange.start(stream.get());
  // The gate opens by itself in the end, so a run that waits for it fails and does not hang.
  std::atomic<int> gate = 0;
  const auto hold = [](void* data) {
    auto& state = *static_cast<std::atomic<int>*>(data);
    for (int i = 0; i < 3000 && state == 0; ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    state = 2;
  };
  CHECK(cudaLaunchHostFunc(stream, hold, &gate) == cudaSuccess);
  exchange.wait();
  CHECK(gate.exchange(1) == 0);
  local.synchronize(stream.get());
  CHECK(check_arrived());
}

}  // namespace
}  // namespace copyplan

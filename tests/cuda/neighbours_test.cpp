// The backend among a process's other threads. These too run on simulated GPUs and on a real one.

#include <atomic>
#include <chrono>
#include <thread>

#include "cuda/fixture.hpp"

namespace copyplan {
namespace {

using Pinning = testing::Rig::Pinning;
constexpr std::uint64_t kMiB = 1 << 20;

TEST_CASE_FIXTURE(OnGpu, "another thread's capture neither breaks nor is broken") {
  const Stream captured = rig.add_stream(gpu(0));
  const Transfer recorded(rig.add(host(), 64), rig.add(gpu(0), 64));
  const std::vector<Block> blocks = spaced(4096, 128);
  const Storage spare = rig.add(host(), kMiB, Pinning::pageable);
  const std::array transfers{
      Transfer(rig.add(host(), kMiB), rig.add(gpu(0), kMiB), blocks),
      Transfer(rig.add(host(), kMiB, Pinning::pageable), rig.add(gpu(0), kMiB)),
      Transfer(rig.add(gpu(0), 64), rig.add(host(), 64, Pinning::pageable))};
  const auto use_everything = [&] {
    for (int i = 0; i < 20; ++i) backend.submit(transfers[0], stream);
    backend.submit(transfers[1], stream);
    backend.submit(transfers[2], stream);
    backend.prepare(std::span(transfers).first(1))->submit(stream);
    while (!backend.fence(stream).ready()) backend.fence(stream).wait();
    const OwnedStorage device(backend, gpu(0), kMiB);
    const OwnedStorage pinned(backend, host(), kMiB);
    const Registration registration(backend, spare.data, spare.bytes);
    CudaBackend({.devices = {0}}).copy({pinned, device});
  };
  const Graph graph(captured, [&] {
    backend.submit(recorded, captured);
    std::jthread([&] { CHECK_NOTHROW(use_everything()); }).join();
  });
  graph.launch();
  rig.expect(transfers);
  rig.expect(std::array{recorded});
  CHECK_NOTHROW(rig.check());
}

TEST_CASE_FIXTURE(OnGpu, "the default stream is refused while it would break a capture") {
  const Transfer transfer(rig.add(host(), 64), rig.add(gpu(0), 64));
  cudaStream_t blocking = nullptr;
  REQUIRE(cudaStreamCreateWithFlags(&blocking, cudaStreamDefault) == cudaSuccess);
  {
    const Graph graph(blocking, [&] {
      backend.submit(transfer, blocking);
      CHECK_REFUSED(unsupported, "blocking stream", backend.copy(transfer));
    });
  }
  cudaStreamDestroy(blocking);
}

TEST_CASE_FIXTURE(OnGpu, "releasing memory waits for the work that was queued before") {
  const Storage spare = rig.add(host(), kMiB, Pinning::pageable);
  const auto is_waited_for = [&](auto owner) {
    std::atomic<bool> has_run = false;
    const auto run_late = [](void* flag) {
      std::this_thread::sleep_for(std::chrono::milliseconds(30));
      *static_cast<std::atomic<bool>*>(flag) = true;
    };
    REQUIRE(cudaLaunchHostFunc(stream, run_late, &has_run) == cudaSuccess);
    owner = {};
    const bool had_run = has_run;
    backend.synchronize(stream);
    return had_run;
  };
  CHECK(is_waited_for(OwnedStorage(backend, gpu(0), 64)));
  CHECK(is_waited_for(OwnedStorage(backend, host(), 64)));
  CHECK(is_waited_for(Registration(backend, spare.data, spare.bytes)));
}

}  // namespace
}  // namespace copyplan

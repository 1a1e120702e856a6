// The backend among other threads and processes. These too run on simulated GPUs and on a real one.

#include <atomic>
#include <chrono>
#include <thread>

#include "copyplan/backends/sharing.hpp"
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

TEST_CASE_FIXTURE(OnGpu, "a part of an allocation is offered to other processes by its offset") {
  Sharing& sharing = *backend.sharing();
  OwnedStorage whole(backend, gpu(0), kMiB);
  const Source part{gpu(1), static_cast<std::byte*>(whole.get().data) + 512, 100};
  const std::uint64_t allocation = sharing.allocation_id(whole);
  CHECK(allocation != 0);
  CHECK(sharing.allocation_id(part) == allocation);
  CHECK(sharing.allocation_id({gpu(0), rig.add(host(), 64).data, 64}) == 0);
  const Sharing::Offer offer = sharing.offer(part).value_or(Sharing::Offer{});
  CHECK(offer.offset == 512);
  CHECK(!sharing.offer({gpu(0), part.data, 4 * kMiB}));
  CHECK(!sharing.open(offer.allocation, gpu(0)));  // It is this process's own.
  CHECK(cudaGetLastError() == cudaSuccess);
  whole = {};
  whole = OwnedStorage(backend, gpu(0), kMiB);
  CHECK(sharing.allocation_id(part) != allocation);
}

}  // namespace
}  // namespace copyplan

// These run twice: on simulated GPUs, and on a real one where there is one.

#include <chrono>
#include <thread>

#include "cuda/fixture.hpp"
#include "kit/mixture.hpp"
#include "support/conformance.hpp"

namespace copyplan {
namespace {

using testing::Rig;
using Pinning = Rig::Pinning;
constexpr std::uint64_t kMiB = 1 << 20;

TEST_CASE("the CUDA backend conforms") {
  const std::shared_ptr<void> machine = some_gpu();
  CudaOptions options{.devices = {0}, .memories = 2};
  SUBCASE("by default") {}
  SUBCASE("with the copy engines only and a small ring") {
    options.copy_engines_only = true;
    options.ring_bytes = 256 << 10;
    options.threads = 3;
  }
  CudaBackend backend(options);
  check_conformance(backend);
}

TEST_CASE_FIXTURE(OnGpu, "line, box and relay schedules run right") {
  check_scenarios(backend, 40);
}

TEST_CASE_FIXTURE(OnGpu, "every pair of alignments arrives, and its neighbours stay") {
  std::vector<Block> blocks;
  std::uint64_t at = 0;
  for (const std::uint64_t bytes : {1U, 15U, 16U, 63U, 64U, 65U, 95U, 257U, 4097U, 33'000U}) {
    for (std::uint64_t skew = 0; skew < 256; ++skew) {
      blocks.push_back({skew / 16, at + skew % 16, bytes});
      at += (bytes + 47) / 16 * 16;
    }
  }
  rig.submit({rig.add(host(), 33'015), rig.add(gpu(0), at), blocks}, stream);
  rig.submit({rig.add(gpu(0), 33'015), rig.add(gpu(1), at), blocks}, stream);
  CHECK_NOTHROW(rig.check());
}

TEST_CASE_FIXTURE(OnGpu, "a long list of like blocks arrives, wherever an unlike one is in it") {
  for (const std::uint64_t odd : {0U, 4095U, 4096U, 8999U}) {
    std::vector<Block> blocks = spaced(9000, 300);
    for (std::uint64_t i = 0; i < blocks.size(); ++i) blocks[i].bytes += i % 7;
    blocks[odd].bytes = 3;
    rig.submit({rig.add(host(), 5'500'000), rig.add(gpu(0), 5'500'000), blocks}, stream);
    CHECK_NOTHROW(rig.check());
  }
}

TEST_CASE_FIXTURE(OnGpu, "a copy sees what earlier work in its stream is still to write") {
  bool is_prepared = false;
  SUBCASE("direct") {}
  SUBCASE("prepared") { is_prepared = true; }
  const Stream other = rig.add_stream(gpu(0));
  for (const Pinning pinning : {Pinning::allocated, Pinning::pageable, Pinning::registered}) {
    for (const auto& [count, writer] :
         {std::pair(1U, stream), {3U, stream}, {100U, stream}, {1U, other}, {100U, other}}) {
      Storage from = rig.add(host(), kMiB, pinning);
      const std::vector<Block> blocks = spaced(count, 64);
      const std::array transfers{Transfer(from, rig.add(gpu(0), kMiB), blocks)};
      const std::unique_ptr<Prepared> prepared = is_prepared ? backend.prepare(transfers) : nullptr;
      const auto late_write = [](void* storage) {
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
        std::memset(static_cast<Storage*>(storage)->data, 7, kMiB);
      };
      REQUIRE(cudaLaunchHostFunc(writer, late_write, &from) == cudaSuccess);
      backend.wait(stream, backend.fence(writer));
      rig.expect(Fill{from, 0, {kMiB}, {}, std::array{std::byte{7}}});
      prepared ? prepared->submit(stream) : backend.submit(transfers, stream);
      rig.expect(transfers);
      CHECK_NOTHROW(rig.check());
    }
  }
}

TEST_CASE_FIXTURE(OnGpu, "memory that was pinned and is now pageable is treated as pageable") {
  const Storage from = rig.add(host(), kMiB, Pinning::pageable);
  {
    const Registration pinned(backend, from.data, from.bytes);
    CHECK_REFUSED(invalid_argument, "already pinned", Registration(backend, from.data, 64));
    rig.submit({from, rig.add(gpu(0), kMiB), spaced(500, 256)}, stream);
  }
  rig.submit({from, rig.add(gpu(0), kMiB), spaced(500, 256)}, stream);
  CHECK_NOTHROW(rig.check());
}

TEST_CASE_FIXTURE(OnGpu, "a capture takes device and pinned transfers, direct or prepared") {
  const Storage seed = rig.add(host(), 2 * kMiB);
  const Storage pinned = rig.add(host(), kMiB);
  testing::Mixture mixture;
  mixture.add(rig.random, pinned, rig.add(gpu(0), kMiB));
  mixture.add(rig.random, rig.add(gpu(0), kMiB), rig.add(host(), kMiB));
  const std::vector<Block> many = spaced(5000, 64);
  const std::vector<Block> few_long = spaced(3, 2 * kMiB);
  mixture.transfers.emplace_back(pinned, rig.add(gpu(1), kMiB), many);
  mixture.transfers.emplace_back(rig.add(host(), 12 * kMiB), rig.add(gpu(1), 12 * kMiB), few_long);
  const Transfer peer(rig.add(gpu(0), 100), rig.add(gpu(1), 100));
  std::unique_ptr<Prepared> prepared;
  SUBCASE("direct") {}
  SUBCASE("prepared") { prepared = backend.prepare(mixture.transfers); }

  const Graph graph(stream, [&] {
    prepared ? prepared->submit(stream) : backend.submit(mixture.transfers, stream);
    backend.submit(peer, stream);
  });
  prepared.reset();            // The graph does not depend on it.
  CHECK_NOTHROW(rig.check());  // Nothing has run.
  for (std::uint64_t launch = 1; launch <= 2; ++launch) {
    // Other submissions reuse the backend's tables in between.
    for (int i = 0; i < 40; ++i) rig.submit({seed, pinned, spaced(3000, 16 * launch)}, stream);
    graph.launch();
    rig.expect(mixture.transfers);
    rig.expect(std::array{peer});
    CHECK_NOTHROW(rig.check());
  }
}

TEST_CASE_FIXTURE(OnGpu, "a capture refuses pageable memory, and stays usable") {
  const Storage pageable = rig.add(host(), kMiB, Pinning::pageable);
  const Storage device = rig.add(gpu(0), kMiB);
  const Transfer fine(rig.add(host(), kMiB), device);
  const std::unique_ptr<Prepared> prepared =
      backend.prepare(std::array{Transfer(pageable, device)});
  const std::unique_ptr<Prepared> small =
      backend.prepare(std::array{Transfer(pageable, device, Block{0, 0, 8})});
  const Graph graph(stream, [&] {
    CHECK(backend.is_capturing(stream));
    CHECK_REFUSED(unsupported, "captured", small->submit(stream));
    CHECK_REFUSED(unsupported, "captured", backend.synchronize(stream));
    CHECK_REFUSED(unsupported, "captured", backend.fence(stream).wait());
    CHECK_REFUSED(unsupported, "captured",
                  backend.submit({pageable, device, Block{0, 0, 8}}, stream));
    CHECK_REFUSED(unsupported, "captured",
                  backend.submit({device, pageable, spaced(9, 8)}, stream));
    CHECK_REFUSED(unsupported, "captured", prepared->submit(stream));
    backend.submit(fine, stream);
  });
  graph.launch();
  rig.expect(std::array{fine});
  CHECK_NOTHROW(rig.check());
}

TEST_CASE_FIXTURE(OnGpu,
                  "a failed allocation leaves no error pending, and the caller's is not ours") {
  CHECK_REFUSED(out_of_memory, "allocate", backend.allocate(gpu(0), std::uint64_t{1} << 50));
  CHECK(cudaGetLastError() == cudaSuccess);

  const Transfer transfer(rig.add(host(), kMiB), rig.add(gpu(0), kMiB));
  void* none = nullptr;
  REQUIRE(cudaMalloc(&none, std::uint64_t{1} << 50) == cudaErrorMemoryAllocation);
  rig.submit(transfer, stream);
  rig.submit({transfer.from, transfer.to, spaced(1000, 64)}, stream);
  backend.fence(stream).wait();
  CHECK_REFUSED(out_of_memory, "my_kernel", CudaBackend::check_launch("my_kernel"));
  CHECK_NOTHROW(CudaBackend::check_launch());
  CHECK_NOTHROW(rig.check());
}

TEST_CASE_FIXTURE(OnGpu, "storage that is not where it claims to be is refused") {
  const Storage device = rig.add(gpu(0), 4096);
  const Storage pinned = rig.add(host(), 4096);
  CHECK_REFUSED(invalid_argument, "host's memory",
                backend.copy({pinned, {gpu(1), rig.add(host(), 4096).data, 4096}}));
  CHECK_REFUSED(invalid_argument, "on device 0",
                backend.copy({{host(), device.data, 4096}, pinned, spaced(9, 8)}));
  CHECK_REFUSED(invalid_argument, "gpu4", backend.allocate(gpu(4), 1));
  CHECK_NOTHROW(rig.check());
}

TEST_CASE_FIXTURE(OnGpu, "a prepared submission notices what becomes of its storage") {
  const Storage from = rig.add(host(), kMiB, Pinning::pageable);
  const std::vector<Block> blocks = spaced(500, 256);
  const std::array transfers{Transfer(from, rig.add(gpu(0), kMiB), blocks)};
  Registration pinned(backend, from.data, from.bytes);
  const std::unique_ptr<Prepared> unpinned = backend.prepare(transfers);
  const std::unique_ptr<Prepared> freed =
      backend.prepare(std::array{Transfer(from, OwnedStorage(backend, gpu(0), kMiB))});
  pinned = {};
  unpinned->submit(stream);
  rig.expect(transfers);
  CHECK_NOTHROW(rig.check());
  CHECK_REFUSED(invalid_argument, "has been freed", freed->submit(stream));
}

TEST_CASE_FIXTURE(OnGpu, "a stream that was destroyed is refused") {
  const Transfer transfer(rig.add(host(), 64), rig.add(gpu(0), 64));
  const Stream destroyed = OwnedStream(backend, gpu(0)).get();
  const OwnedStream next(backend, gpu(0));
  CHECK_REFUSED(invalid_argument, "destroyed", backend.submit(transfer, destroyed));
  CHECK_REFUSED(invalid_argument, "destroyed", backend.fence(destroyed));
  CHECK_REFUSED(invalid_argument, "destroyed", backend.synchronize(destroyed));
  CHECK_REFUSED(invalid_argument, "destroyed", backend.stream_id(destroyed));
  backend.destroy_stream(destroyed);
  rig.submit(transfer, next);
  backend.synchronize(next);
  CHECK_NOTHROW(rig.check());
}

TEST_CASE("the engines take planes that are 2^32 rows or bytes apart") {
  const std::shared_ptr<void> machine = some_gpu();
  CudaBackend backend({.devices = {0}, .copy_engines_only = true});
  Rig rig(backend, 1);
  constexpr std::uint64_t kFarPlane = 2 * ((std::uint64_t{1} << 32) + 1);
  const OwnedStorage big(backend, gpu(0), kFarPlane + kMiB);
  const Storage from = rig.add(host(), 64);
  const Extent extent{1, 4, 2};
  const Pitch dense{1, 4};
  for (const Pitch far : {Pitch{2, kFarPlane}, Pitch{4096, kFarPlane - 2}}) {
    const Storage to = rig.add(host(), 64);
    backend.copy({from, big, 0, 0, {extent, dense, far}});
    backend.copy({big, to, 0, 0, {{1, 4}, {far.row}, {1}}});
    backend.copy({big, to, far.plane, 4, {{1, 4}, {far.row}, {1}}});
    rig.expect(std::array{Transfer(from, to, Block{0, 0, 8})});
  }
  CHECK_NOTHROW(rig.check());
}

TEST_CASE_FIXTURE(OnGpu, "the backend describes its devices and links") {
  const DeviceInfo info = backend.device_info(gpu(3));
  CHECK(info.device == 0);
  CHECK(!info.name.empty());
  CHECK(info.free_bytes <= info.total_bytes);
  CHECK(backend.topology().links().size() == 25);
  CHECK(backend.topology().link(host(), gpu(3)).value().latency_ns < 100);
  CHECK(
      CudaBackend({.copy_engines_only = true}).topology().link(host(), gpu(0)).value().latency_ns >
      1000);
  CHECK_REFUSED(invalid_argument, "no device 99", CudaBackend({.devices = {99}}));
  CHECK_REFUSED(invalid_argument, "gpu_share", CudaBackend({.gpu_share = 0}));
  CHECK_REFUSED(invalid_argument, "ring_bytes", CudaBackend({.ring_bytes = 1}));
}

TEST_CASE_FIXTURE(OnGpu, "pooled memory takes copies, and is freed either way") {
  const std::vector<char> sent(1000, 7);
  for (const bool is_idle : {true, false}) {
    const Storage pooled = backend.allocate_pooled(gpu(0), sent.size());
    const OwnedStorage back(backend, host(), sent.size());
    backend.submit({{host(), sent.data(), sent.size()}, pooled}, stream);
    backend.submit({pooled, back}, stream);
    if (is_idle) backend.synchronize(stream);
    is_idle ? backend.deallocate_idle(pooled) : backend.deallocate(pooled);
    CHECK(static_cast<const char*>(back.get().data)[999] == 7);
  }
}

}  // namespace
}  // namespace copyplan

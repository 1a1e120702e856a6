// What only a real GPU can show.

#define DOCTEST_CONFIG_IMPLEMENT
#include <atomic>
#include <chrono>
#include <iostream>
#include <thread>

#include "cuda/fixture.hpp"
#include "support/allocations.hpp"

namespace copyplan {

std::shared_ptr<void> some_gpu() { return nullptr; }

namespace {

constexpr std::uint64_t kMiB = 1 << 20;

TEST_CASE("pinned and device submissions do not block, and once warm allocate nothing") {
  CudaBackend backend;
  testing::Rig rig(backend, 1);
  const Stream stream = rig.add_stream(gpu(0));
  const std::vector<Block> blocks = spaced(4096, 256);
  const auto area = [&](Memory memory) { return rig.add(memory, 2 * kMiB); };
  const std::array transfers{Transfer(area(host()), area(gpu(0)), blocks),
                             Transfer(area(gpu(0)), area(host()), blocks),
                             Transfer(area(gpu(0)), area(gpu(0)), 0, 0, {{8, 999}, {64}, {32}}),
                             Transfer(area(host()), area(gpu(0)))};
  const auto submit_and_wait = [&] {
    backend.submit(transfers, stream);
    backend.fence(stream).wait();
  };
  for (int i = 0; i < 40; ++i) submit_and_wait();
  rig.expect(transfers);
  // The driver's own allocations go through malloc, and are not counted.
  CHECK(allocations::during(submit_and_wait) == 0);

  // The gate opens by itself in the end, so a submission that blocks fails and does not hang.
  std::atomic<int> gate = 0;
  const auto hold = [](void* data) {
    auto& state = *static_cast<std::atomic<int>*>(data);
    for (int i = 0; i < 20'000 && state == 0; ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    state = 2;
  };
  REQUIRE(cudaLaunchHostFunc(stream, hold, &gate) == cudaSuccess);
  for (int i = 0; i < 30; ++i) backend.submit(transfers, stream);
  const Fence fence = backend.fence(stream);
  CHECK(!fence.ready());
  CHECK(gate.exchange(1) == 0);
  fence.wait();
  CHECK_NOTHROW(rig.check());
}

TEST_CASE("offsets and pitches past 32 bits arrive") {
  constexpr std::uint64_t kFar = (std::uint64_t{1} << 32) + 4096;
  for (const bool engines_only : {false, true}) {
    CudaBackend backend({.copy_engines_only = engines_only});
    testing::Rig rig(backend, 2);
    const OwnedStorage big(backend, gpu(0), kFar + kMiB);
    const Storage from = rig.add(host(), kMiB);
    for (const std::uint64_t bytes : {64U, 63U}) {
      const Storage to = rig.add(host(), kMiB);
      std::vector<Block> there;
      std::vector<Block> back;
      for (std::uint64_t i = 0; i < 1000; ++i) {
        there.push_back({i * bytes, i % 2 * kFar + 2 * i * bytes, bytes});
        back.push_back({there.back().to, i * bytes, bytes});
      }
      backend.copy({from, big, there});
      backend.copy({big, to, back});
      backend.copy({from, big, 0, 0, {{bytes, 2}, {bytes}, {kFar}}});
      backend.copy({big, to, 0, kMiB / 2, {{bytes, 2}, {kFar}, {bytes}}});
      rig.expect(std::array{Transfer(from, to, Block{0, 0, 1000 * bytes}),
                            Transfer(from, to, Block{0, kMiB / 2, 2 * bytes})});
    }
    CHECK_NOTHROW(rig.check());
  }
}

TEST_CASE_FIXTURE(OnGpu, "read-only memory is not pinned, but copied") {
  static constexpr std::array<char, 64> kConstant{1, 2, 3};
  CHECK_REFUSED(invalid_argument, "read-only", Registration(backend, kConstant.data(), 64));
  const OwnedStorage device(backend, gpu(0), 64);
  std::array<char, 64> back{};
  backend.copy({{host(), kConstant.data(), 64}, device});
  backend.copy({device, {host(), back.data(), 64}});
  CHECK(back == kConstant);
}

}  // namespace
}  // namespace copyplan

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;
  if (copyplan::CudaBackend::device_count() == 0) {
    std::cout << "skipped: this machine has no NVIDIA GPU with a driver\n";
    return kSkipped;
  }
  return doctest::Context(argc, argv).run();
}

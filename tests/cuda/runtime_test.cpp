#include <cuComplex.h>
#include <cuda_runtime_api.h>

#include "support/checks.hpp"
#include "support/stress.hpp"

namespace copyplan {
namespace {

TEST_CASE("the runtime under stress on a GPU matches a sequential model") {
  const examples::Machine machine;
  Stress stress(machine, machine.backend());
  stress.run(1, 1500);
  stress.check_all();
  CHECK(stress.counts.compared > 2000);
  CHECK(stress.counts.wrong + stress.counts.failures + stress.counts.lost == 0);
  CHECK(stress.evictions() > 100);
}

TEST_CASE("a blocking download waits for a kernel on the default stream") {
  const examples::Machine machine;
  const Runtime runtime(machine.backend());
  Buffer<unsigned> buffer(runtime, gpu(0), 64 << 20);
  buffer.fill(0);
  for (int i = 0; i < 20; ++i)
    machine.launch({}, {0, buffer.size()}, examples::Scale{buffer.view(), buffer.view(), 1, 1});
  CHECK(buffer.to_vector({(64 << 20) - 1}) == std::vector{20U});
  static_assert(
      std::is_same_v<decltype(Buffer<std::complex<double>>().native()), cuDoubleComplex*>);
  static_assert(std::is_same_v<decltype(Buffer<std::complex<float>>().native()), cuComplex*>);
}

TEST_CASE("a full device makes room by eviction") {
  CudaBackend backend;
  const Runtime runtime(backend);
  constexpr Index kSize = Index{1} << 28;
  const Buffer<char> ballast(runtime, gpu(0),
                             backend.device_info(gpu(0)).free_bytes - 5 * kSize / 2);
  Array<char> x(runtime, {4 * kSize});
  for (Index i = 0; i < 4; ++i) {
    const auto part = x.overwrite(gpu(0), {i * kSize, (i + 1) * kSize});
    backend.fill(
        {{gpu(0), &part(i * kSize), kSize}, 0, {kSize}, {}, std::array{static_cast<std::byte>(i)}},
        {});
  }
  const auto all = x.read(host(), x.whole());
  for (Index i = 0; i < 4; ++i) CHECK(all((i + 1) * kSize - 1) == static_cast<char>(i));
  CHECK(runtime.counters()[{gpu(0), host()}].evictions == 2);
  CHECK_NOTHROW(CudaBackend::check_launch());
}

TEST_CASE("temporaries, and evictions of any size, wait for no other stream") {
  CudaBackend backend({.devices = {0}});
  constexpr Index kTile = 64 << 20;
  const Runtime runtime(backend, {.budgets = {{gpu(0), 3 * kTile}}});
  const OwnedStream stream(backend, gpu(0));
  const OwnedStream other(backend, gpu(0));
  const OwnedStorage pinned(backend, host(), 8 * kTile);
  Array<char> x(runtime, static_cast<char*>(pinned.get().data), {8 * kTile});
  const auto work = [&] {
    for (Index i = 0; i < 8; ++i) {
      static_cast<void>(x.write(gpu(0), {i * kTile, (i + 1) * kTile - 4096 * i}, stream));
      const Buffer<char> scratch(runtime, gpu(0), 1000 + i, stream);
    }
  };
  work();  // CUDA may wait for the device as it first loads or makes something.

  // The other stream is held up until the work is done, or for so long that it must be waiting.
  struct Gate {
    std::promise<void> opened;
    std::atomic<bool> has_timed_out = false;
  } gate;
  const auto hold = [](void* data) {
    Gate& own = *static_cast<Gate*>(data);
    own.has_timed_out =
        own.opened.get_future().wait_for(std::chrono::seconds(5)) == std::future_status::timeout;
  };
  REQUIRE(cudaLaunchHostFunc(other, hold, &gate) == cudaSuccess);
  work();
  gate.opened.set_value();
  backend.synchronize(other);
  CHECK(!gate.has_timed_out);
}

}  // namespace
}  // namespace copyplan

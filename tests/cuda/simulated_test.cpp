// What needs several GPUs, a count of calls or a failure on demand.

#include "cuda/simulated.hpp"

#include "cuda/fixture.hpp"
#include "cuda/mechanism.hpp"
#include "support/conformance.hpp"

namespace copyplan {

std::shared_ptr<void> some_gpu() { return std::make_shared<simulated::Machine>(); }

namespace {

using simulated::take_calls;
using testing::Rig;
using Pinning = Rig::Pinning;
constexpr std::uint64_t kMiB = 1 << 20;

// The calls that a submission makes.
std::map<std::string, int> calls_of(Rig& rig, const std::vector<Transfer>& transfers,
                                    Stream stream) {
  take_calls();
  rig.submit(transfers, stream, Checks::none);
  std::map<std::string, int> calls = take_calls();
  rig.check();
  return calls;
}

TEST_CASE("the mechanism follows the size, the company and the memory") {
  using enum cuda::Mechanism;
  using enum cuda::Route;
  const auto choice = [](const cuda::Group& group) {
    return static_cast<int>(cuda::choose(group));
  };
  const auto is = [](cuda::Mechanism mechanism) { return static_cast<int>(mechanism); };
  CHECK(choice({upload, 64, 1}) == is(engine));
  CHECK(choice({upload, 64, 3}) == is(engine));
  CHECK(choice({.route = upload, .width = kMiB, .is_streamed = true}) == is(kernel));
  CHECK(choice({.route = download, .width = 4 * kMiB, .is_streamed = true}) == is(kernel));
  CHECK(choice({device, 64, 3}) == is(kernel));
  CHECK(choice({upload, 64, 100}) == is(kernel));
  CHECK(choice({download, 64 * kMiB, 100}) == is(engine));
  cuda::Group tile{.route = upload, .width = 8192, .runs = 2048, .is_pitched = true};
  CHECK(choice(tile) == is(engine));
  tile.pageable = true;
  CHECK(choice(tile) == is(ring));
  CHECK(choice({.route = upload, .width = 256, .runs = kMiB, .is_pitched = true}) == is(kernel));
  CHECK(choice({.width = 8, .runs = kMiB / 4}) == is(kernel));
  CHECK(choice({.width = 8, .runs = kMiB}) == is(tiles));
  CHECK(choice({.width = 8, .runs = kMiB, .is_permuted = true}) == is(tiles));
  CHECK(choice({.width = 8, .runs = 100, .is_permuted = true}) == is(kernel));
  CHECK(choice({.route = upload, .width = 8, .runs = kMiB, .host_width = kMiB}) == is(detour));
  CHECK(choice({.route = upload, .width = 8, .runs = kMiB, .host_width = 8}) == is(kernel));
  CHECK(choice({.route = peer, .width = 64, .company = 9, .kernel_allowed = false}) == is(engine));
  CHECK(choice({.route = upload, .width = 64, .pageable = true}) == is(engine));
  CHECK(choice({.route = upload, .width = 64, .company = 9, .pageable = true}) == is(ring));
  CHECK(choice({.route = upload, .width = 64 * kMiB, .pageable = true}) == is(ring));
  CHECK(choice({.route = upload, .width = 64 * kMiB, .straddles = true}) == is(kernel));
  CHECK(choice({.route = upload, .straddles = true, .kernel_allowed = false}) == is(ring));
  CHECK(choice({cuda::Route::host, 64, 1}) == is(kernel));
}

TEST_CASE("without a driver the backend says so") {
  const simulated::Machine machine({.devices = 0});
  CHECK(CudaBackend::device_count() == 0);
  CHECK_REFUSED(unsupported, "needs an NVIDIA GPU and its driver", CudaBackend());
}

TEST_CASE("three GPUs with peer access one way between one pair conform, whichever is current") {
  const simulated::Machine machine(
      {.devices = 3, .peers = {{1, 0}}, .registered = simulated::Setup::Registered::translated});
  cudaSetDevice(2);
  CudaBackend backend({.memories = 4});
  check_conformance(backend);
  check_scenarios(backend, 20);
  int current = 0;
  cudaGetDevice(&current);
  CHECK(current == 2);
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("each link between GPUs is judged by itself") {
  const simulated::Machine machine({.devices = 3, .peers = {{1, 0}}});
  const std::vector<Block> blocks = spaced(50, 64);
  const auto uses_kernel = [&](const CudaOptions& options, unsigned from, unsigned to,
                               bool is_pool = false) {
    CudaBackend backend(options);
    Rig rig(backend, 1);
    const Transfer transfer(rig.add(gpu(from), kMiB), rig.add(gpu(to), kMiB), blocks);
    if (is_pool) simulated::mark_as_pool(transfer.from.data);
    auto calls = calls_of(rig, {transfer}, rig.add_stream(gpu(from)));
    CHECK(calls["launch_copy"] * 50 + calls["cudaMemcpyPeerAsync"] == 50);
    if (!is_pool)
      CHECK((backend.topology().link(gpu(from), gpu(to)).value().latency_ns < 100) ==
            (calls["launch_copy"] == 1));
    return calls["launch_copy"] == 1;
  };
  CHECK(!uses_kernel({.peer_access = false}, 0, 1));
  CHECK(uses_kernel({}, 0, 1));
  CHECK(uses_kernel({}, 1, 0));  // Access is enabled already, which is no error.
  CHECK(!uses_kernel({}, 0, 2));
  CHECK(!uses_kernel({}, 0, 1, true));
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("a capture on one GPU takes work for another") {
  const simulated::Machine machine({.devices = 2});
  CudaBackend backend;
  Rig rig(backend, 1);
  const Stream stream = rig.add_stream(gpu(0));
  const std::vector<Block> blocks = spaced(20, 64);
  const std::array transfers{Transfer(rig.add(host(), kMiB), rig.add(gpu(1), kMiB), blocks)};
  const std::unique_ptr<Prepared> prepared = backend.prepare(transfers);
  const Graph graph(stream, [&] { prepared->submit(stream); });
  CHECK_NOTHROW(rig.check());
  graph.launch();
  rig.expect(transfers);
  const Fill fill{rig.add(gpu(1), 64), 0, {64}, {}, std::as_bytes(std::span("abc"))};
  backend.fill(fill, stream);
  rig.expect(fill);
  CHECK_NOTHROW(rig.check());
}

TEST_CASE("registered memory that kernels cannot reach is left to the engines") {
  const simulated::Machine machine({.registered = simulated::Setup::Registered::unreachable});
  CudaBackend backend;
  Rig rig(backend, 1);
  const std::vector<Block> blocks = spaced(50, 64);
  auto calls = calls_of(
      rig, {{rig.add(host(), kMiB, Pinning::registered), rig.add(gpu(0), kMiB), blocks}}, {});
  CHECK(calls["launch_copy"] == 0);
  CHECK(calls["cudaMemcpyAsync"] == 50);
}

TEST_CASE("many small copies take one launch, one question about their memory, and no wait") {
  const simulated::Machine machine;
  CudaBackend backend;
  Rig rig(backend, 1);
  const Stream stream = rig.add_stream(gpu(0));
  const std::vector<Block> blocks = spaced(4096, 128);
  const Storage from = rig.add(host(), kMiB);
  const Storage to = rig.add(gpu(0), kMiB);
  auto calls = calls_of(rig, {{from, to, blocks}}, stream);
  CHECK(calls["launch_copy"] == 1);
  CHECK(calls["cudaPointerGetAttributes"] == 1);
  CHECK(calls["cudaStreamSynchronize"] + calls["cudaEventSynchronize"] + calls["cudaHostAlloc"] ==
        0);

  calls = calls_of(rig, {{from, to, std::span(blocks).first(8)}}, stream);
  CHECK(calls["launch_copy"] == 1);
  CHECK(calls["cudaEventRecord"] == 0);
  CHECK(calls_of(rig, {{from, to}}, stream)["cudaMemcpyAsync"] == 1);
}

TEST_CASE("layers that share a list share one table") {
  const simulated::Machine machine;
  CudaBackend backend;
  Rig rig(backend, 1);
  const std::vector<Block> blocks = spaced(16'000, 1);  // Its table fills a page.
  std::vector<Transfer> layers;
  for (int i = 0; i < 40; ++i)
    layers.emplace_back(rig.add(gpu(0), 32'000), rig.add(gpu(0), 32'000), blocks);
  auto calls = calls_of(rig, layers, {});
  CHECK(calls["launch_copy"] == 1);
  CHECK(calls["cudaHostAlloc"] == 0);
}

TEST_CASE("uploads and downloads get a stream each, and kernels keep to their share") {
  const simulated::Machine machine;
  CudaBackend backend({.gpu_share = 0.25});
  Rig rig(backend, 1);
  const std::vector<Block> blocks = spaced(512, 2048);
  const auto area = [&](Memory memory) { return rig.add(memory, 2 * kMiB); };
  const std::vector<Transfer> both{{area(host()), area(gpu(0)), blocks},
                                   {area(gpu(0)), area(host()), blocks}};
  const Transfer on_device(area(gpu(0)), area(gpu(0)), blocks);
  simulated::take_launches();
  rig.submit(both, rig.add_stream(gpu(0)));
  const simulated::Launches launches = simulated::take_launches();
  CHECK(launches.streams.size() == 2);
  CHECK(launches.most_blocks == 2);  // A quarter of a quarter of 32.
  rig.submit(on_device, {});
  CHECK(simulated::take_launches().most_blocks == 8);
  CHECK_NOTHROW(rig.check());
}

#if CUDART_VERSION >= 12080
TEST_CASE("the engines batch where the stream and the driver allow") {
  for (const bool has_batch_calls : {true, false}) {
    const simulated::Machine machine({.has_batch_calls = has_batch_calls});
    CudaBackend backend({.copy_engines_only = true});
    Rig rig(backend, 1);
    const std::vector<Block> blocks = spaced(30, 64);
    const Storage from = rig.add(host(), kMiB);
    const Strided shape{{8, 4, 3}, {16, 80}, {32, 128}};
    const std::vector<Transfer> transfers{{from, rig.add(gpu(0), kMiB), blocks},
                                          {from, rig.add(gpu(0), kMiB), 0, 0, shape},
                                          {from, rig.add(gpu(0), kMiB), 0, 0, shape}};
    auto calls = calls_of(rig, transfers, rig.add_stream(gpu(0)));
    CHECK(calls["cudaMemcpyAsync"] == (has_batch_calls ? 0 : 30));
    CHECK(calls["cudaMemcpy3DAsync"] == (has_batch_calls ? 0 : 2));
    CHECK(calls["launch_copy"] == 0);
    CHECK(calls_of(rig, transfers, {})["cudaMemcpyAsync"] == 30);
  }
}
#endif

TEST_CASE("whichever call fails, the error is ours to report, nothing leaks and a retry works") {
  const simulated::Machine machine({.devices = 2, .peers = {{0, 1}}});
  const std::vector<Block> blocks = spaced(2048, 256);
  bool struck = true;
  for (std::int64_t successes = 0; struck; ++successes) {
    CAPTURE(successes);
    CudaBackend backend({.ring_bytes = kMiB, .threads = 1});
    Rig rig(backend, 1);
    const Stream stream = rig.add_stream(gpu(0));
    const auto area = [&](Memory memory, Pinning pinning = Pinning::allocated) {
      return rig.add(memory, kMiB, pinning);
    };
    const Storage pinned = area(host());
    const Storage device = area(gpu(0));
    const Storage pageable = area(host(), Pinning::pageable);
    const std::vector<Transfer> transfers{{pinned, area(gpu(0)), blocks},
                                          {device, area(host()), blocks},
                                          {device, area(gpu(1))},
                                          {device, pageable, std::span(blocks).first(600)}};
    simulated::fail_after(successes);
    try {
      backend.submit(transfers, stream);
    } catch (const Error& error) {
      CHECK(error.code == ErrorCode::backend_failure);
    }
    struck = !simulated::fail_after(-1);
    CHECK(cudaGetLastError() == cudaSuccess);
    rig.submit(transfers, stream);
    CHECK_NOTHROW(rig.check());
  }
}

}  // namespace
}  // namespace copyplan

// Strided and indexed transfers that are large enough for each mechanism. Like backend_test.cpp,
// these run on simulated GPUs and on a real one.

#include "cuda/fixture.hpp"
#include "kit/views.hpp"

namespace copyplan {
namespace {

using Pinning = testing::Rig::Pinning;
constexpr Index kMiB = 1 << 20;

struct Routes : OnGpu {
  // Calls `test(from, to)` within the GPU, and to and from pinned and pageable memory.
  void on_each_route(Index bytes, auto test) {
    const Storage device = rig.add(gpu(0), bytes);
    const Storage other = rig.add(gpu(0), bytes);
    test(device, other);
    for (const Pinning pinning : {Pinning::allocated, Pinning::pageable}) {
      CAPTURE(static_cast<int>(pinning));
      const Storage on_host = rig.add(host(), bytes, pinning);
      test(on_host, other);
      test(device, on_host);
    }
  }
  void run(const Transfer& transfer) {
    rig.submit(transfer, stream);
    backend.synchronize(stream);
    REQUIRE_NOTHROW(rig.compare(transfer.to));
  }
  std::vector<std::uint32_t> random_list(Index count, Index limit) {
    std::vector<std::uint32_t> list(count);
    for (std::uint32_t& index : list) index = static_cast<std::uint32_t>(rig.random.below(limit));
    return list;
  }
  Indices on_gpu(const std::vector<std::uint32_t>& list) {
    const Storage placed = rig.add_copy(gpu(0), std::as_bytes(std::span(list)));
    return {gpu(0), placed.data, list.size(), Indices::Type::uint32};
  }
};

Strided transposed(Index size, Index rows, Index columns) {
  const auto step = static_cast<Stride>(size);
  return {size,
          {{rows, static_cast<Stride>(columns) * step, step},
           {columns, step, static_cast<Stride>(rows) * step}}};
}

TEST_CASE_FIXTURE(Routes, "transposes arrive, with elements of any size and odd extents") {
  on_each_route(kMiB, [&](const Storage& from, const Storage& to) {
    for (const Index size : {1U, 2U, 3U, 4U, 8U, 16U}) {
      for (const Index columns : {3U, 200U, 257U}) {
        CAPTURE(size);
        CAPTURE(columns);
        const Index rows = 600'000 / size / columns / 4 * 4 + (columns == 257);
        const Strided shape = transposed(size, rows, columns);
        run({from, to, 0, 0, rig.random.percent(50) ? shape : shape.reversed()});
      }
    }
  });
}

TEST_CASE_FIXTURE(Routes, "random views arrive") {
  on_each_route(3 * kMiB, [&](const Storage& from, const Storage& to) {
    for (int round = 0; round < 12; ++round) {
      CAPTURE(round);
      run(testing::Views(rig.random, from.bytes).between(from, to));
    }
  });
}

TEST_CASE_FIXTURE(Routes, "the last of repeated destinations wins, in long lists anywhere") {
  constexpr Index kRow = 24;
  constexpr Index kRows = 100'000;
  const std::vector<std::uint32_t> sources = random_list(70'000, kRows);
  const std::vector<std::uint32_t> targets = random_list(70'000, kRows / 3);
  const Indices gpu_sources = on_gpu(sources);
  const Indices gpu_targets = on_gpu(targets);
  on_each_route(kRows * kRow, [&](const Storage& from, const Storage& to) {
    run(Transfer::rows(from, to, kRow, sources, targets));
    run(Transfer::rows(from, to, kRow, {}, gpu_targets));
    run(Transfer::rows(from, to, kRow, gpu_targets, sources));
    run(Transfer::rows(from, to, kRow, gpu_sources, {}));
  });
}

TEST_CASE_FIXTURE(Routes, "large items are transposed as they are gathered and scattered") {
  constexpr Stride kItem = 64 << 10;
  const std::vector<std::uint32_t> sources = random_list(12, 16);
  const std::vector<std::uint32_t> targets = random_list(12, 16);
  const Indices gpu_targets = on_gpu(targets);
  on_each_route(kMiB, [&](const Storage& from, const Storage& to) {
    run({from, to, 0, 0, transposed(2, 128, 256), {16, kItem, sources}, {16, kItem, targets}});
    run({from, to, 0, 15 * kItem, transposed(4, 128, 128), {16, kItem}, {16, -kItem, gpu_targets}});
  });
}

TEST_CASE_FIXTURE(Routes, "a graph reads its GPU indices at each launch, and reports a bad one") {
  constexpr Index kRow = 256;
  std::vector<std::uint32_t> list = random_list(3000, 4096);
  const std::vector<std::uint32_t> on_host = random_list(3000, 4096);
  const Indices indices = on_gpu(list);
  const Storage placed{gpu(0), const_cast<void*>(indices.data), indices.bytes()};
  const std::array transfers{
      Transfer::rows(rig.add(host(), kMiB), rig.add(gpu(0), kMiB), kRow, on_host, indices),
      Transfer(rig.add(host(), kMiB), rig.add(gpu(0), kMiB), 0, 0, transposed(4, 512, 512))};
  std::unique_ptr<Prepared> prepared;
  SUBCASE("direct") {}
  SUBCASE("prepared") { prepared = backend.prepare(transfers); }
  const Graph graph(
      stream, [&] { prepared ? prepared->submit(stream) : backend.submit(transfers, stream); });
  const auto upload = [&] {
    rig.submit({rig.add_copy(host(), std::as_bytes(std::span(list))), placed}, stream);
  };
  for (int launch = 0; launch < 2; ++launch) {
    list = random_list(3000, 4096);
    upload();
    graph.launch();
    rig.expect(transfers);
    CHECK_NOTHROW(rig.check());
  }
  std::ranges::fill(list, 4096);
  upload();
  graph.launch();
  CHECK_REFUSED(invalid_argument, "out of range", backend.fence(stream).wait());
  CHECK_NOTHROW(rig.check());
}

TEST_CASE_FIXTURE(Routes, "a bad GPU index fails its own fence and those that wait for it") {
  const Storage from = rig.add(gpu(0), 4096);
  const Storage to = rig.add(gpu(0), 4096);
  const Indices fine = on_gpu({1, 2});
  const Indices bad = on_gpu({16, 99});
  const Stream waiting = rig.add_stream(gpu(0));
  const Stream apart = rig.add_stream(gpu(0));
  rig.submit(Transfer::rows(from, to, 256, fine, {}), stream);
  const Fence before = backend.fence(stream);
  backend.submit(Transfer::rows(from, to, 256, bad, {}), stream);
  const Fence watching = backend.fence_since(stream, 0);
  const Fence own = backend.fence(stream);
  backend.wait(waiting, own);
  CHECK_NOTHROW(backend.fence(stream).wait());
  CHECK_NOTHROW(before.wait());
  CHECK_NOTHROW(watching.wait());
  CHECK_NOTHROW(backend.synchronize(apart));
  CHECK_REFUSED(invalid_argument, "out of range", own.wait());
  CHECK_REFUSED(invalid_argument, "out of range", own.ready());
  CHECK_REFUSED(invalid_argument, "out of range", backend.synchronize(waiting));
  CHECK_NOTHROW(rig.check());
}

TEST_CASE("items that are larger than a slot of the ring arrive whole, the last one last") {
  const std::shared_ptr<void> machine = some_gpu();
  CudaBackend backend({.devices = {0}, .ring_bytes = 64 << 10});
  testing::Rig rig(backend, 1);
  const Storage pageable = rig.add(host(), kMiB / 4, Pinning::pageable);
  const std::array targets{1, 1, 0, 1};
  rig.submit(
      std::array{Transfer::rows(pageable, rig.add(gpu(0), kMiB / 4), 9000, {}, targets),
                 Transfer::rows(rig.add(gpu(0), kMiB / 4),
                                rig.add(host(), kMiB / 4, Pinning::pageable), 9000, {}, targets)},
      {});
  CHECK_NOTHROW(rig.check());
}

}  // namespace
}  // namespace copyplan

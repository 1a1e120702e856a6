#include <numeric>

#include "fixture.hpp"

namespace {

constexpr std::array<copyplan_range, 2> kGrid{{{0, 8}, {0, 8}}};
constexpr std::array<copyplan_range, 4> kTiles{{{2, 4}, {3, 6}, {6, 8}, {4, 5}}};

// An 8 by 8 array whose elements are their indices, and a padded replica of its right side.
struct Grid : Planned {
  Grid() : Planned({8, 8}) {
    std::iota(values.begin(), values.end(), 0);
    CHECK_OK(copyplan_allocate(backend, kGpu0, 8 * 32, &storages[gpu]));
    CHECK_OK(copyplan_stream_create(backend, kGpu0, &stream));
  }

  [[nodiscard]] copyplan_status submit_schedule(std::size_t count = 2) const {
    return copyplan_submit_schedule(backend, directory.get(), schedule.get(), storages.data(),
                                    count, stream);
  }
  [[nodiscard]] Owner<copyplan_fence> fence() const {
    return own(copyplan_fence_destroy, copyplan_fence_create, backend, stream);
  }
  [[nodiscard]] int on_gpu(std::size_t row, std::size_t column) const {
    return static_cast<const int*>(storages[gpu].data)[row * 8 + column - 3];
  }

  static constexpr std::array<copyplan_range, 2> kWindow{{{0, 8}, {3, 8}}};
  Owner<copyplan_backend> mock = own(copyplan_backend_destroy, copyplan_mock_create, nullptr, 1U);
  copyplan_backend* backend = mock.get();
  std::uint32_t cpu = add(kHost, {kGrid.data(), 1});
  std::uint32_t gpu = add(kGpu0, {}, kWindow.data(), {32, 0});
  std::array<int, 64> values{};
  std::array<copyplan_storage, 2> storages{{{kHost, values.data(), sizeof values}, {}}};
  copyplan_stream stream = nullptr;

  // The mock runs what is still queued when it goes, and that may touch `values`.
  ~Grid() { mock.reset(); }
};

TEST_CASE_FIXTURE(Grid, "a schedule of boxes arrives in a padded replica by its fence") {
  CHECK_OK(plan(gpu, {kTiles.data(), 2}));
  CHECK_OK(commit());
  CHECK_OK(submit_schedule());
  const auto done = fence();
  CHECK(on_gpu(2, 3) != 19);
  CHECK_OK(copyplan_fence_wait(done.get()));
  CHECK((on_gpu(2, 3) == 19 && on_gpu(3, 5) == 29 && on_gpu(7, 4) == 60 && on_gpu(7, 5) != 61));

  mock.reset();  // A fence may outlive its backend's handle.
  bool ready = false;
  CHECK_OK(copyplan_fence_ready(done.get(), &ready));
  CHECK(ready);
}

TEST_CASE_FIXTURE(Grid, "direct transfers run in the order of streams and fences") {
  CHECK_OK(plan(gpu, {kTiles.data(), 1}));
  copyplan_strided strided{};
  CHECK_OK(copyplan_copy_strides(directory.get(), summary().copies, &strided));
  CHECK((strided.width == 12 && strided.rows == 2 && strided.to_pitch.row == 32));
  const copyplan_transfer up{storages[cpu], storages[gpu], nullptr, 0, &strided};
  CHECK_OK(copyplan_submit(backend, &up, 1, stream));

  std::array<int, 4> back{};
  CHECK_OK(copyplan_register_host(backend, back.data(), sizeof back));
  const std::array<copyplan_block, 2> blocks{{{96, 0, 12}, {64, 12, 4}}};
  const copyplan_transfer down{
      storages[gpu], {kHost, back.data(), sizeof back}, blocks.data(), 2, nullptr};
  CHECK_OK(copyplan_stream_wait(backend, nullptr, fence().get()));
  CHECK_OK(copyplan_submit(backend, &down, 1, nullptr));
  CHECK_OK(copyplan_stream_synchronize(backend, nullptr));
  CHECK((back == std::array{27, 28, 29, 19}));
  CHECK_OK(copyplan_unregister_host(backend, back.data()));
}

TEST_CASE_FIXTURE(Grid, "copies that fail after submission fail their fence, and are retracted") {
  const copyplan_ranges tiles{kTiles.data(), 2};
  CHECK_OK(plan(gpu, tiles, nullptr, COPYPLAN_WRITE));
  CHECK_OK(commit());
  CHECK_OK(copyplan_mock_fail_next(backend));
  CHECK_OK(submit_schedule());
  CHECK_STATUS(BACKEND_FAILURE, "injected", copyplan_fence_wait(fence().get()));
  CHECK_OK(copyplan_retract(directory.get(), schedule.get()));
  CHECK((holds(cpu, tiles) && !holds(gpu, tiles)));

  CHECK_OK(plan(gpu, tiles));
  CHECK_OK(submit_schedule());
  CHECK_OK(copyplan_fence_wait(fence().get()));
  CHECK(on_gpu(7, 4) == 60);
}

TEST_CASE_FIXTURE(Grid, "bad submissions are refused") {
  CHECK_STATUS(INVALID_ARGUMENT, "not planned", submit_schedule());
  CHECK_OK(plan(gpu, {kTiles.data(), 2}));
  CHECK_STATUS(INVALID_ARGUMENT, "replica 1 has no storage", submit_schedule(1));
  storages[gpu].bytes = 100;
  CHECK_STATUS(INVALID_ARGUMENT, "do not hold", submit_schedule());
  storages[gpu].memory = kGpu1;
  CHECK_STATUS(INVALID_ARGUMENT, "its storage is in gpu1", submit_schedule());

  const copyplan_block block{0, 4, 8};
  copyplan_transfer transfer{storages[cpu], storages[cpu], &block, 1, nullptr};
  CHECK_STATUS(OVERLAP, "", copyplan_submit(backend, &transfer, 1, stream));
  transfer.to.data = nullptr;
  CHECK_STATUS(INVALID_ARGUMENT, "", copyplan_submit(backend, &transfer, 1, stream));
  transfer.blocks = nullptr;
  CHECK_STATUS(INVALID_ARGUMENT, "`blocks`", copyplan_submit(backend, &transfer, 1, stream));
  CHECK_STATUS(INVALID_ARGUMENT, "`backend`", copyplan_submit(nullptr, nullptr, 0, stream));
  CHECK_STATUS(INVALID_ARGUMENT, "`fence`", copyplan_stream_wait(backend, stream, nullptr));
}

TEST_CASE_FIXTURE(Grid, "what a backend has lent is released once") {
  CHECK_OK(copyplan_deallocate(backend, storages[gpu].data));
  CHECK_STATUS(INVALID_ARGUMENT, "allocation", copyplan_deallocate(backend, storages[gpu].data));
  CHECK_OK(copyplan_stream_destroy(backend, stream));
  CHECK_STATUS(INVALID_ARGUMENT, "stream", copyplan_stream_destroy(backend, stream));
  CHECK_STATUS(INVALID_ARGUMENT, "registration", copyplan_unregister_host(backend, values.data()));

  copyplan_storage storage{};
  CHECK_STATUS(OUT_OF_MEMORY, "gpu0", copyplan_allocate(backend, kGpu0, UINT64_MAX, &storage));
  CHECK_OK(copyplan_allocate(backend, kGpu0, 0, &storage));
  CHECK_OK(copyplan_deallocate(backend, storage.data));
}

}  // namespace

#pragma once

#include <memory>

#include "cuda/driver.hpp"

// Small owners around the CUDA runtime. They are made and used within a `Visit`, but may be waited
// for and destroyed anywhere.

namespace copyplan::cuda {

template <auto Release>
struct Releaser {
  void operator()(auto* handle) const {
    release_quietly([&] {
      const Visit visit(context);
      worked(Release(handle));
    });
  }

  CUcontext context = nullptr;  ///< That of the handle.
};
using PinnedBytes = std::unique_ptr<std::byte, Releaser<cudaFreeHost>>;
using DeviceBytes = std::unique_ptr<std::byte, Releaser<cudaFree>>;
using StreamHandle = std::unique_ptr<CUstream_st, Releaser<cudaStreamDestroy>>;
using PoolHandle = std::unique_ptr<CUmemPoolHandle_st, Releaser<cudaMemPoolDestroy>>;

inline PinnedBytes allocate_pinned(std::uint64_t bytes) {
  void* data = nullptr;
  check(cudaHostAlloc(&data, bytes, cudaHostAllocPortable | cudaHostAllocMapped), "allocate ",
        bytes, " bytes of pinned memory");
  return {static_cast<std::byte*>(data), {current_context()}};
}

inline DeviceBytes allocate_on_device(std::uint64_t bytes) {
  void* data = nullptr;
  check(cudaMalloc(&data, bytes), "allocate ", bytes, " bytes of device memory");
  return {static_cast<std::byte*>(data), {current_context()}};
}

inline StreamHandle new_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return {stream, {current_context()}};
}

/// Empty if the device has no stream-ordered allocator.
inline PoolHandle new_pool(int device) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, device};
  cudaMemPool_t pool = nullptr;
  if (!worked(cudaMemPoolCreate(&pool, &properties))) return nullptr;
  return {pool, {current_context()}};
}

/// A stream with its device. Its context is current whenever work is queued on it.
struct Queue {
  cudaStream_t stream = nullptr;
  int device = 0;

  [[nodiscard]] bool is_capturing() const {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(stream, &status), "tell whether the stream is being captured");
    return status != cudaStreamCaptureStatusNone;
  }
  /// Unlike its handle, a stream's id is never reused.
  [[nodiscard]] std::uint64_t id() const {
    unsigned long long number = 0;
    check(cudaStreamGetId(stream, &number), "identify a stream");
    return number;
  }
  void synchronize() const { check(cudaStreamSynchronize(stream), "finish the stream's work"); }
  /// The same, a little sooner if the stream is idle.
  void catch_up() const {
    if (cudaStreamQuery(stream) != cudaSuccess) synchronize();
  }
};

/// An event that is made when it is first recorded. Until then it has been passed.
class Event {
 public:
  void record(const Queue& queue) {
    CUcontext current = current_context();
    if (!event_ || context() != current) {
      cudaEvent_t event = nullptr;
      check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
      event_ = {event, {current}};
    }
    check(cudaEventRecord(event_.get(), queue.stream), "record an event");
  }
  [[nodiscard]] bool ready() const {
    if (!event_) return true;
    const Visit visit(context());
    const cudaError_t status = cudaEventQuery(event_.get());
    if (status == cudaErrorNotReady) return false;
    check(status, "finish the work before a fence");
    return true;
  }
  void wait() const {
    if (!event_) return;
    const Visit visit(context());
    check(cudaEventSynchronize(event_.get()), "finish the work before a fence");
  }
  void hold_back(cudaStream_t stream) const {
    check(cudaStreamWaitEvent(stream, event_.get(), 0), "make a stream wait");
  }

 private:
  [[nodiscard]] CUcontext context() const { return event_.get_deleter().context; }

  std::unique_ptr<CUevent_st, Releaser<cudaEventDestroy>> event_;
};

}  // namespace copyplan::cuda

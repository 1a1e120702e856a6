#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "common/fail.hpp"

// Small owners and guards around the CUDA runtime.

namespace copyplan::cuda {

/// Returns whether a call worked. If not, its error is cleared, so that it is not found again.
inline bool worked(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
  return status == cudaSuccess;
}

template <class... Action>
void check(cudaError_t status, const Action&... action) {
  if (worked(status)) [[likely]] {
    return;
  }
  const bool is_full = status == cudaErrorMemoryAllocation;
  detail::fail(is_full ? ErrorCode::out_of_memory : ErrorCode::backend_failure, "CUDA could not ",
               action..., ": ", cudaGetErrorString(status));
}

/// Makes a device current until the end of the scope.
class OnDevice {
 public:
  OnDevice() = default;
  explicit OnDevice(int device) {
    check(cudaGetDevice(&previous_), "tell the current device");
    switched_ = device != previous_;
    if (switched_) check(cudaSetDevice(device), "switch to device ", device);
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() {
    if (switched_) worked(cudaSetDevice(previous_));
  }

 private:
  int previous_ = 0;
  bool switched_ = false;
};

/// Failures are ignored: at exit the runtime may have gone already.
template <auto Release>
struct Releaser {
  void operator()(auto* handle) const { worked(Release(handle)); }
};
using PinnedBytes = std::unique_ptr<std::byte, Releaser<cudaFreeHost>>;
using DeviceBytes = std::unique_ptr<std::byte, Releaser<cudaFree>>;
using StreamHandle = std::unique_ptr<CUstream_st, Releaser<cudaStreamDestroy>>;

inline PinnedBytes allocate_pinned(std::uint64_t bytes) {
  void* data = nullptr;
  check(cudaHostAlloc(&data, bytes, cudaHostAllocPortable | cudaHostAllocMapped), "allocate ",
        bytes, " bytes of pinned memory");
  return PinnedBytes(static_cast<std::byte*>(data));
}

inline DeviceBytes allocate_on(int device, std::uint64_t bytes) {
  const OnDevice guard(device);
  void* data = nullptr;
  check(cudaMalloc(&data, bytes), "allocate ", bytes, " bytes on device ", device);
  return DeviceBytes(static_cast<std::byte*>(data));
}

inline StreamHandle create_stream_on(int device) {
  const OnDevice guard(device);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return StreamHandle(stream);
}

/// A stream with its device, which is current whenever work is queued on it.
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
    if (!event_ || device_ != queue.device) {
      cudaEvent_t event = nullptr;
      check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
      event_.reset(event);
      device_ = queue.device;
    }
    check(cudaEventRecord(event_.get(), queue.stream), "record an event");
  }
  [[nodiscard]] bool ready() const {
    const cudaError_t status = event_ ? cudaEventQuery(event_.get()) : cudaSuccess;
    if (status == cudaErrorNotReady) return false;
    check(status, "finish the work before a fence");
    return true;
  }
  void wait() const {
    if (event_) check(cudaEventSynchronize(event_.get()), "finish the work before a fence");
  }
  void hold_back(cudaStream_t stream) const {
    check(cudaStreamWaitEvent(stream, event_.get(), 0), "make a stream wait");
  }

 private:
  std::unique_ptr<CUevent_st, Releaser<cudaEventDestroy>> event_;
  int device_ = 0;
};

}  // namespace copyplan::cuda

#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "common/fail.hpp"

// How we call CUDA in a process that is not ours: its threads have contexts and graph captures of
// their own, and it may have forked or be exiting.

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

/// The driver numbers its errors as the runtime does.
template <class... Action>
void check(CUresult status, const Action&... action) {
  check(static_cast<cudaError_t>(status), action...);
}

/// Runs what releases a resource. Nobody could act on its failure: the GPU has failed, or CUDA is
/// no longer there and has taken the resource with it.
void release_quietly(auto release) noexcept {
  try {
    release();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

/// The driver's calls, found through the runtime so that a program starts without a driver.
struct Driver {
  decltype(&cuCtxGetCurrent) get_context;
  decltype(&cuCtxSetCurrent) set_context;
  decltype(&cuDeviceGet) get_device;
  decltype(&cuDevicePrimaryCtxRetain) retain_primary_context;
  decltype(&cuThreadExchangeStreamCaptureMode) exchange_capture_mode;
  decltype(&cuStreamGetCtx) get_stream_context;
  decltype(&cuStreamIsCapturing) is_capturing;
  decltype(&cuStreamQuery) query_stream;
  decltype(&cuPointerGetAttributes) get_attributes;
  decltype(&cuMemcpyHtoDAsync) upload;
  decltype(&cuMemcpyDtoHAsync) download;
};
const Driver& driver();

/// Whether the process was forked after we had begun to use CUDA, which does not survive that.
bool is_forked_child() noexcept;

/// Null on a thread that has none yet. Throws in a forked child, and once CUDA has shut down.
CUcontext current_context();

/// Surrounds all our calls to the runtime. Until the end of the scope a context is current, so the
/// runtime creates none by itself, and other threads' captures allow us any call. Afterwards the
/// thread is as it was.
class Visit {
 public:
  explicit Visit(CUcontext context) : driver_(driver()), previous_(current_context()) {
    has_switched_ = context != previous_;
    if (has_switched_) check(driver_.set_context(context), "make a context current");
    driver_.exchange_capture_mode(&mode_);
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() {
    driver_.exchange_capture_mode(&mode_);
    if (has_switched_) driver_.set_context(previous_);
  }

 private:
  const Driver& driver_;
  CUcontext previous_;
  bool has_switched_ = false;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace copyplan::cuda

#include "cuda/driver.hpp"

#include <pthread.h>

namespace copyplan::cuda {
namespace {

// It is set only in a new child, which has one thread.
bool& forked() {
  static bool flag = false;
  return flag;
}

template <class Function>
void find(const char* name, Function& function) {
  void* found = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableLegacyStream, nullptr),
        "find ", name);
#else
  check(cudaGetDriverEntryPoint(name, &found, cudaEnableLegacyStream, nullptr), "find ", name);
#endif
  if (found == nullptr) detail::fail(ErrorCode::unsupported, "the CUDA driver lacks ", name);
  function = reinterpret_cast<Function>(found);
}

Driver load_driver() {
  Driver calls{};
  find("cuCtxGetCurrent", calls.get_context);
  find("cuCtxSetCurrent", calls.set_context);
  find("cuDeviceGet", calls.get_device);
  find("cuDevicePrimaryCtxRetain", calls.retain_primary_context);
  find("cuThreadExchangeStreamCaptureMode", calls.exchange_capture_mode);
  find("cuStreamGetCtx", calls.get_stream_context);
  find("cuStreamIsCapturing", calls.is_capturing);
  find("cuStreamQuery", calls.query_stream);
  find("cuPointerGetAttributes", calls.get_attributes);
  find("cuMemcpyHtoDAsync", calls.upload);
  find("cuMemcpyDtoHAsync", calls.download);
  pthread_atfork(nullptr, nullptr, [] { forked() = true; });
  return calls;
}

}  // namespace

const Driver& driver() {
  static const Driver calls = load_driver();  // It has no destructor, so it serves at exit too.
  return calls;
}

bool is_forked_child() noexcept { return forked(); }

CUcontext current_context() {
  if (is_forked_child()) {
    detail::fail(ErrorCode::unsupported,
                 "CUDA cannot be used in a process that was forked after its first use");
  }
  CUcontext context = nullptr;
  if (driver().get_context(&context) != CUDA_SUCCESS) {
    detail::fail(ErrorCode::backend_failure, "CUDA has shut down, as the process is exiting");
  }
  return context;
}

}  // namespace copyplan::cuda

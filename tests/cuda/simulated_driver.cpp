// The simulated driver: the contexts and capture modes of threads, and the calls that the backend
// makes past the runtime.

#include <unistd.h>

#include "cuda/simulated_state.hpp"

namespace copyplan::simulated {
namespace {

// The driver leaves the runtime's last error alone, and creates no context by itself.
CUresult driver_call(const std::function<cudaError_t(State&)>& body) {
  State& s = state();
  const std::lock_guard lock(s.mutex);
  if (s.process != getpid()) s.misuses.emplace_back("called CUDA in a forked child");
  return s.has_shut_down ? CUDA_ERROR_DEINITIALIZED : static_cast<CUresult>(body(s));
}

// The same for a call that acts as one of the runtime's.
CUresult like_runtime(const std::function<cudaError_t()>& runtime_call) {
  return driver_call([&](State&) {
    if (thread().context == nullptr) return cudaErrorDeviceUninitialized;
    const cudaError_t pending = thread().last_error;
    const cudaError_t status = runtime_call();
    thread().last_error = pending;
    return status;
  });
}

CUresult get_context(CUcontext* context) {
  return driver_call([&](State&) {
    *context = thread().context;
    return cudaSuccess;
  });
}

CUresult set_context(CUcontext context) {
  thread().context = context;
  return CUDA_SUCCESS;
}

CUresult get_device(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult retain_primary_context(CUcontext* context, CUdevice device) {
  return driver_call([&](State& s) {
    *context = &s.primary_context(device);
    return cudaSuccess;
  });
}

CUresult exchange_capture_mode(CUstreamCaptureMode* mode) {
  std::swap(*mode, thread().capture_mode);
  return CUDA_SUCCESS;
}

CUresult get_stream_context(CUstream stream, CUcontext* context) {
  return driver_call([&](State& s) {
    *context = s.stream(stream).context;
    return cudaSuccess;
  });
}

void get_attribute(const Allocation& found, CUpointer_attribute name, void* value) {
  const bool is_device = found.kind == Allocation::device;
  if (name == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
    *static_cast<unsigned*>(value) = is_device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
  } else if (name == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
    *static_cast<int*>(value) = found.owner;
  } else if (name == CU_POINTER_ATTRIBUTE_BUFFER_ID) {
    *static_cast<unsigned long long*>(value) = found.id;
  } else if (name == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) {
    *static_cast<CUdeviceptr*>(value) = found.addresses.begin;
  } else {
    *static_cast<std::size_t*>(value) = found.addresses.size();
  }
}

CUresult get_attributes(unsigned count, CUpointer_attribute* names, void** values,
                        CUdeviceptr address) {
  return driver_call([&](State& s) {
    const Allocation* const found = s.find(address);
    for (unsigned i = 0; found != nullptr && i < count; ++i)
      get_attribute(*found, names[i], values[i]);
    return cudaSuccess;
  });
}

CUresult is_capturing(CUstream stream, CUstreamCaptureStatus* status) {
  return driver_call([&](State& s) {
    if (stream == nullptr && s.blocking_capture() != nullptr) return cudaErrorStreamCaptureImplicit;
    *status =
        s.stream(stream).capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return cudaSuccess;
  });
}

CUresult query_stream(CUstream stream) {
  return like_runtime([&] { return cudaStreamQuery(stream); });
}

CUresult copy(void* to, const void* from, std::size_t bytes, CUstream stream) {
  return like_runtime([&] { return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream); });
}
CUresult upload(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  return copy(std::bit_cast<void*>(to), from, bytes, stream);
}
CUresult download(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return copy(to, std::bit_cast<void*>(from), bytes, stream);
}

cudaError_t find_entry(const char* name, void** found) {
  const auto entry = [](auto* function) { return reinterpret_cast<void*>(function); };
  const std::map<std::string, void*> entries{
      {"cuCtxGetCurrent", entry(get_context)},
      {"cuCtxSetCurrent", entry(set_context)},
      {"cuDeviceGet", entry(get_device)},
      {"cuDevicePrimaryCtxRetain", entry(retain_primary_context)},
      {"cuThreadExchangeStreamCaptureMode", entry(exchange_capture_mode)},
      {"cuStreamGetCtx", entry(get_stream_context)},
      {"cuStreamIsCapturing", entry(is_capturing)},
      {"cuStreamQuery", entry(query_stream)},
      {"cuPointerGetAttributes", entry(get_attributes)},
      {"cuMemcpyHtoDAsync", entry(upload)},
      {"cuMemcpyDtoHAsync", entry(download)}};
  *found = entries.at(name);
  return cudaSuccess;
}

}  // namespace
}  // namespace copyplan::simulated

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** found, unsigned,
                                             unsigned long long, cudaDriverEntryPointQueryResult*) {
#else
cudaError_t cudaGetDriverEntryPoint(const char* name, void** found, unsigned long long,
                                    cudaDriverEntryPointQueryResult*) {
#endif
  return copyplan::simulated::find_entry(name, found);
}

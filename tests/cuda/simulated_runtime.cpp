// The simulated runtime's devices, memory, streams, events and graphs.

#include <cuda.h>
#include <doctest/doctest.h>

#include <cstring>

#include "cuda/simulated_state.hpp"

namespace copyplan::simulated {
namespace {

std::unique_ptr<State>& machine() {
  static std::unique_ptr<State> instance;
  return instance;
}

cudaError_t& last_error() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

cudaError_t add_allocation(State& s, const void* data, std::size_t bytes, Allocation::Kind kind) {
  const auto begin = std::bit_cast<std::uint64_t>(data);
  const auto next = s.allocations.upper_bound(begin);
  if (next != s.allocations.end() && next->second.addresses.begin < begin + bytes) {
    return cudaErrorHostMemoryAlreadyRegistered;
  }
  s.allocations[begin + bytes] = {kind, {begin, begin + bytes}, current_device()};
  return cudaSuccess;
}

cudaError_t allocate(State& s, void** data, std::size_t bytes, Allocation::Kind kind) {
  std::uint64_t used = 0;
  for (const auto& [end, a] : s.allocations) {
    used += a.kind == kind && a.owner == current_device() ? a.addresses.size() : 0;
  }
  if (used + bytes > (kind == Allocation::device ? s.setup.device_bytes : 1U << 31))
    return cudaErrorMemoryAllocation;
  *data = std::memset(::operator new(bytes, std::align_val_t{256}), 0xd5, bytes);
  return add_allocation(s, *data, bytes, kind);
}

cudaError_t release(State& s, void* data, Allocation::Kind kind) {
  const Allocation* const found = s.find(data);
  if (found == nullptr || found->kind != kind) {
    s.misuses.emplace_back("released what was not allocated");
    return cudaErrorInvalidValue;
  }
  s.allocations.erase(found->addresses.end);
  if (kind != Allocation::registered) ::operator delete(data, std::align_val_t{256});
  return cudaSuccess;
}

CUresult get_attributes(unsigned count, CUpointer_attribute* /*names*/, void** values,
                        CUdeviceptr address) {
  const std::lock_guard lock(state().mutex);
  const Allocation* const found = state().find(address);
  if (found == nullptr) return CUDA_SUCCESS;
  if (count == 1) {
    *static_cast<unsigned*>(values[0]) =
        found->kind == Allocation::device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
  } else {
    *static_cast<std::uint64_t*>(values[0]) = found->addresses.begin;
    *static_cast<std::size_t*>(values[1]) = found->addresses.size();
  }
  return CUDA_SUCCESS;
}

// A stream stands for its context, and a push swaps it with the current one until the pop.
int& pushed_device() {
  thread_local int device = 0;
  return device;
}
CUresult get_context(CUstream stream, CUcontext* context) {
  *context = std::bit_cast<CUcontext>(stream);
  return CUDA_SUCCESS;
}
CUresult push_context(CUcontext context) {
  pushed_device() = std::exchange(current_device(), std::bit_cast<CUstream>(context)->device);
  return CUDA_SUCCESS;
}
CUresult pop_context(CUcontext* /*context*/) {
  current_device() = pushed_device();
  return CUDA_SUCCESS;
}

CUresult is_capturing(CUstream stream, CUstreamCaptureStatus* status) {
  const std::lock_guard lock(state().mutex);
  *status = state().stream(stream).capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                           : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}
CUresult query_stream(CUstream stream) { return static_cast<CUresult>(cudaStreamQuery(stream)); }
CUresult copy(void* to, const void* from, std::size_t bytes, CUstream stream) {
  const cudaError_t pending = last_error();  // The driver leaves the runtime's last error alone.
  const cudaError_t status = cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
  last_error() = pending;
  return static_cast<CUresult>(status);
}
CUresult upload(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  return copy(std::bit_cast<void*>(to), from, bytes, stream);
}
CUresult download(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return copy(to, std::bit_cast<void*>(from), bytes, stream);
}

cudaError_t find_entry(const char* name, void** found) {
  const std::map<std::string, void*> entries{
      {"cuPointerGetAttributes", reinterpret_cast<void*>(get_attributes)},
      {"cuStreamIsCapturing", reinterpret_cast<void*>(is_capturing)},
      {"cuStreamQuery", reinterpret_cast<void*>(query_stream)},
      {"cuMemcpyHtoDAsync", reinterpret_cast<void*>(upload)},
      {"cuMemcpyDtoHAsync", reinterpret_cast<void*>(download)},
      {"cuStreamGetCtx", reinterpret_cast<void*>(get_context)},
      {"cuCtxPushCurrent", reinterpret_cast<void*>(push_context)},
      {"cuCtxPopCurrent", reinterpret_cast<void*>(pop_context)}};
  *found = entries.at(name);
  return cudaSuccess;
}

}  // namespace

State& state() { return *machine(); }

int& current_device() {
  thread_local int device = 0;
  return device;
}

cudaError_t call(const char* name, bool can_fail, const std::function<cudaError_t(State&)>& body) {
  State& s = state();
  const std::lock_guard lock(s.mutex);
  ++s.calls[name];
  const cudaError_t status = s.setup.devices == 0                  ? cudaErrorInsufficientDriver
                             : can_fail && s.successes_left-- == 0 ? cudaErrorUnknown
                                                                   : body(s);
  if (status != cudaSuccess && status != cudaErrorNotReady) last_error() = status;
  return status;
}

std::optional<std::uint64_t> State::mapped(const Allocation& allocation, std::uint64_t address,
                                           int device) const {
  if (allocation.kind == Allocation::registered) {
    if (setup.registered == Setup::Registered::unreachable) return std::nullopt;
    return address + (setup.registered == Setup::Registered::translated ? kTranslation : 0);
  }
  const bool is_peer = !allocation.is_pool && enabled_peers.contains({device, allocation.owner});
  const bool reaches =
      allocation.kind == Allocation::pinned || allocation.owner == device || is_peer;
  return reaches ? std::optional(address) : std::nullopt;
}

CUstream_st& State::stream(cudaStream_t handle) {
  return handle != nullptr ? *handle
                           : default_streams.at(static_cast<std::size_t>(current_device()));
}

void State::push(cudaStream_t handle, std::function<void()> work) {
  CUstream_st& target = stream(handle);
  target.capture ? target.capture->work.push_back(std::move(work))
                 : queues->push(target.queue, std::move(work));
}

void State::finish(cudaStream_t handle) {
  if (stream(handle).capture) misuses.emplace_back("waited for a stream that is being captured");
  queues->mark(stream(handle).queue).wait();
}

Machine::Machine(const Setup& setup) {
  machine() = std::make_unique<State>();
  state().setup = setup;
  for (int device = 0; device < setup.devices; ++device) {
    state().default_streams.push_back(
        {device, state().next_stream_id++, state().queues->open(), nullptr});
  }
  current_device() = 0;
  last_error() = cudaSuccess;
}

Machine::~Machine() {
  state().queues->drain();
  for (const std::string& misuse : state().misuses) FAIL_CHECK(misuse);
  CHECK(state().allocations.empty());
  CHECK(state().live_handles == 0);
}

std::map<std::string, int> take_calls() { return std::exchange(state().calls, {}); }
Launches take_launches() { return std::exchange(state().launches, {}); }
bool fail_after(std::int64_t successes) {
  return std::exchange(state().successes_left, successes) >= 0;
}
void mark_as_pool(const void* data) {
  state().allocations.at(state().find(data)->addresses.end).is_pool = true;
}

}  // namespace copyplan::simulated

using namespace copyplan::simulated;

// A runtime function whose body sees the state as `s`, and succeeds unless it returns.
#define SIMULATE(can_fail, ...)                                        \
  return call(&__func__[0], can_fail, [&]([[maybe_unused]] State& s) { \
    __VA_ARGS__;                                                       \
    return cudaSuccess;                                                \
  })

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorInsufficientDriver ? "no driver" : "a simulated error";
}
cudaError_t cudaGetLastError() { return std::exchange(last_error(), cudaSuccess); }
#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** found, unsigned,
                                             unsigned long long, cudaDriverEntryPointQueryResult*) {
#else
cudaError_t cudaGetDriverEntryPoint(const char* name, void** found, unsigned long long,
                                    cudaDriverEntryPointQueryResult*) {
#endif
  return find_entry(name, found);
}

cudaError_t cudaGetDeviceCount(int* count) { SIMULATE(false, *count = s.setup.devices); }
cudaError_t cudaGetDevice(int* device) { SIMULATE(false, *device = current_device()); }
cudaError_t cudaSetDevice(int device) { SIMULATE(false, current_device() = device); }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) {
  SIMULATE(true, *value = which == cudaDevAttrMultiProcessorCount ? 4 : 2048);
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  SIMULATE(true, std::ranges::copy("Simulated", &properties->name[0]));
}
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  SIMULATE(true, *free = *total = s.setup.device_bytes);
}
cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int other) {
  SIMULATE(false, *can = s.setup.peers.contains({device, other}));
}
cudaError_t cudaDeviceEnablePeerAccess(int other, unsigned) {
  SIMULATE(
      true,
      if (!s.setup.peers.contains({current_device(), other})) return cudaErrorPeerAccessUnsupported;
      if (!s.enabled_peers.emplace(current_device(), other)
               .second) return cudaErrorPeerAccessAlreadyEnabled);
}
cudaError_t cudaDeviceSynchronize() { SIMULATE(false, s.queues->drain()); }

cudaError_t cudaMalloc(void** data, size_t bytes) {
  return call("cudaMalloc", true,
              [&](State& s) { return allocate(s, data, bytes, Allocation::device); });
}
cudaError_t cudaHostAlloc(void** data, size_t bytes, unsigned) {
  return call("cudaHostAlloc", true,
              [&](State& s) { return allocate(s, data, bytes, Allocation::pinned); });
}
cudaError_t cudaHostRegister(void* data, size_t bytes, unsigned) {
  return call("cudaHostRegister", true,
              [&](State& s) { return add_allocation(s, data, bytes, Allocation::registered); });
}
cudaError_t cudaFree(void* data) {
  SIMULATE(false, s.queues->drain(); release(s, data, Allocation::device));
}
cudaError_t cudaFreeHost(void* data) { SIMULATE(false, release(s, data, Allocation::pinned)); }
cudaError_t cudaHostUnregister(void* data) {
  SIMULATE(false, release(s, data, Allocation::registered));
}
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* out, const void* pointer) {
  return call("cudaPointerGetAttributes", true, [&](State& s) {
    *out = {};
    if (const Allocation* const found = s.find(pointer)) {
      const auto mapped = s.mapped(*found, std::bit_cast<std::uint64_t>(pointer), current_device());
      out->type = found->kind == Allocation::device ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
      out->device = found->owner;
      out->devicePointer = std::bit_cast<void*>(mapped.value_or(0));
    }
    return cudaSuccess;
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  SIMULATE(true, *stream = new CUstream_st{current_device(), s.next_stream_id++, s.queues->open(),
                                           nullptr};
           ++s.live_handles);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  SIMULATE(false, s.queues->close(stream->queue); delete stream; --s.live_handles);
}
cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  SIMULATE(true, *id = s.stream(stream).id);
}
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  SIMULATE(false, if (s.stream(stream).capture)
                      s.misuses.emplace_back("asked after a stream that is being captured");
           if (!s.queues->mark(s.stream(stream).queue).ready()) return cudaErrorNotReady);
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { SIMULATE(false, s.finish(stream)); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  SIMULATE(false, s.queues->wait(s.stream(stream).queue, event->fence));
}
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  SIMULATE(false, s.push(stream, [=] { function(data); }));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  SIMULATE(true, *event = new CUevent_st{current_device(), {}}; ++s.live_handles);
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { SIMULATE(false, delete event; --s.live_handles); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  SIMULATE(true,
           if (event->device != s.stream(stream).device) return cudaErrorInvalidResourceHandle;
           event->fence = s.queues->mark(s.stream(stream).queue));
}
cudaError_t cudaEventQuery(cudaEvent_t event) {
  SIMULATE(true, if (!event->fence.ready()) return cudaErrorNotReady);
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) { SIMULATE(true, event->fence.wait()); }

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  SIMULATE(true, *status = s.stream(stream).capture ? cudaStreamCaptureStatusActive
                                                    : cudaStreamCaptureStatusNone);
}
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  SIMULATE(false, stream->capture = std::make_unique<CUgraph_st>());
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  SIMULATE(false, *graph = stream->capture.release());
}
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* ready, cudaGraph_t graph, unsigned long long) {
  SIMULATE(false, *ready = std::bit_cast<cudaGraphExec_t>(graph));
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream) {
  SIMULATE(false,
           for (const auto& work : std::bit_cast<cudaGraph_t>(ready)->work) s.push(stream, work));
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t) { return cudaSuccess; }
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { SIMULATE(false, delete graph); }

// The simulated runtime's devices, memory, streams, events and graphs.

#include <sys/mman.h>

#include <cstring>

#include "cuda/simulated_state.hpp"

namespace copyplan::simulated {
namespace {

std::shared_ptr<void> new_memory(std::size_t bytes) {
  // From this size there is no garbage in it, and it takes room only where it is touched.
  constexpr std::size_t kSparseBytes = std::size_t{1} << 32;
  constexpr std::align_val_t kAlignment{256};
  if (bytes >= kSparseBytes) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return {mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0),
            [bytes](void* data) { munmap(data, bytes); }};
  }
  return {std::memset(::operator new(bytes, kAlignment), 0xd5, bytes),
          [](void* data) { ::operator delete(data, kAlignment); }};
}

cudaError_t add_allocation(State& s, const void* data, std::size_t bytes, Allocation::Kind kind,
                           std::shared_ptr<void> memory = nullptr) {
  const auto begin = std::bit_cast<std::uint64_t>(data);
  const auto next = s.allocations.upper_bound(begin);
  if (next != s.allocations.end() && next->second.addresses.begin < begin + bytes) {
    return cudaErrorHostMemoryAlreadyRegistered;
  }
  s.allocations[begin + bytes] = {
      kind, {begin, begin + bytes}, current_device(), std::move(memory), s.next_allocation_id++};
  return cudaSuccess;
}

cudaError_t allocate(State& s, void** data, std::size_t bytes, Allocation::Kind kind) {
  std::uint64_t used = 0;
  for (const auto& [end, a] : s.allocations) {
    used += a.kind == kind && a.owner == current_device() ? a.addresses.size() : 0;
  }
  if (used + bytes > (kind == Allocation::device ? s.setup.device_bytes : 1U << 31))
    return cudaErrorMemoryAllocation;
  const std::shared_ptr<void> memory = new_memory(bytes);
  *data = memory.get();
  return add_allocation(s, *data, bytes, kind, memory);
}

cudaError_t release(State& s, void* data, Allocation::Kind kind) {
  const Allocation* const found = s.find(data);
  if (found == nullptr || found->kind != kind) {
    s.misuses.emplace_back("released what was not allocated");
    return cudaErrorInvalidValue;
  }
  if (kind == Allocation::device) s.drain(found->owner);
  s.allocations.erase(found->addresses.end);
  return cudaSuccess;
}

cudaError_t synchronize_device(State& s) {
  for (CUstream_st* captured : s.capturing) {
    captured->capture->is_ruined |= captured->context == thread().context;
  }
  s.drain(current_device());
  return cudaSuccess;
}

cudaError_t end_capture(State& s, cudaStream_t stream, cudaGraph_t* graph) {
  s.capturing.erase(stream);
  std::unique_ptr<CUgraph_st> captured = std::move(stream->capture);
  if (captured->is_ruined) return cudaErrorStreamCaptureInvalidated;
  *graph = captured.release();
  return cudaSuccess;
}

}  // namespace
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
cudaError_t cudaGetLastError() { return std::exchange(thread().last_error, cudaSuccess); }

cudaError_t cudaGetDeviceCount(int* count) { SIMULATE(false, *count = s.setup.devices); }
cudaError_t cudaGetDevice(int* device) { SIMULATE(false, *device = current_device()); }
cudaError_t cudaSetDevice(int device) {
  SIMULATE(false, thread().context = &s.primary_context(device));
}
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
cudaError_t cudaDeviceSynchronize() {
  return call("cudaDeviceSynchronize", false, synchronize_device);
}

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
cudaError_t cudaFree(void* data) { SIMULATE(false, release(s, data, Allocation::device)); }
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
      if (thread().context == nullptr) out->devicePointer = nullptr;
    }
    return cudaSuccess;
  });
}

// There is no other process, and CUDA opens no handle in the one that made it.
cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* data) {
  SIMULATE(true, if (s.find(data)->is_pool) return cudaErrorInvalidValue;
           std::memcpy(handle, &s.find(data)->id, sizeof(std::uint64_t)));
}
cudaError_t cudaIpcOpenMemHandle(void**, cudaIpcMemHandle_t, unsigned) {
  return call("cudaIpcOpenMemHandle", true, [](State&) { return cudaErrorDeviceUninitialized; });
}
cudaError_t cudaIpcCloseMemHandle(void*) { return cudaErrorInvalidValue; }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  SIMULATE(true, *stream = &s.new_stream(*thread().context, flags != cudaStreamNonBlocking);
           ++s.live_handles);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  SIMULATE(false, stream->last_fence = s.queues->mark(s.stream(stream).queue);
           s.queues->close(stream->queue); --s.live_handles);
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
  SIMULATE(true, *event = new CUevent_st{thread().context, {}}; s.events[*event].reset(*event);
           ++s.live_handles);
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  SIMULATE(false, s.events.erase(event); --s.live_handles);
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  SIMULATE(true,
           if (event->context != s.stream(stream).context) return cudaErrorInvalidResourceHandle;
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
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  SIMULATE(false, stream->capture = std::make_unique<CUgraph_st>(CUgraph_st{mode, &thread()});
           s.capturing.insert(stream));
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return call("cudaStreamEndCapture", false,
              [&](State& s) { return end_capture(s, stream, graph); });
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

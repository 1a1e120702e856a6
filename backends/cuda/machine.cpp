#include "cuda/machine.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <thread>

#include "cuda/launch.hpp"

namespace copyplan::cuda {
namespace {

// Through the runtime, so that a program links and starts without a driver.
template <class Function>
void find_driver_call(const char* name, Function& function) {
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

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device), "describe device ", device);
  return value;
}

}  // namespace

Machine::Machine(CudaOptions options) : options_(std::move(options)) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); !worked(status) || count == 0) {
    detail::fail(ErrorCode::unsupported, "the CUDA backend needs an NVIDIA GPU and its driver: ",
                 cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status));
  }
  devices_.resize(static_cast<std::size_t>(count));
  for (Device& device : devices_) device.peers.resize(devices_.size());
  if (options_.devices.empty()) {
    options_.devices.resize(devices_.size());
    std::iota(options_.devices.begin(), options_.devices.end(), 0);
  }
  for (const int device : options_.devices) {
    if (device < 0 || device >= count)
      detail::invalid("there is no device ", device, " among ", count);
  }
  if (options_.memories == 0)
    options_.memories = static_cast<std::uint32_t>(options_.devices.size());
  if (options_.threads == 0)
    options_.threads = std::clamp(std::thread::hardware_concurrency() * 3 / 4, 1U, 12U);
  if (!(options_.gpu_share > 0 && options_.gpu_share <= 1)) {
    detail::invalid("gpu_share must be above 0 and at most 1");
  }
  if (options_.ring_bytes < 64 << 10) detail::invalid("ring_bytes must be at least 64 KiB");
  if (options_.threads > 256) detail::invalid("threads must be at most 256");
  find_driver_call("cuPointerGetAttributes", get_attributes_);
  find_driver_call("cuStreamIsCapturing", is_capturing_);
  find_driver_call("cuStreamQuery", query_stream_);
  find_driver_call("cuMemcpyHtoDAsync", upload_);
  find_driver_call("cuMemcpyDtoHAsync", download_);
  find_driver_call("cuStreamGetCtx", get_stream_context_);
  find_driver_call("cuCtxPushCurrent", push_context_);
  find_driver_call("cuCtxPopCurrent", pop_context_);
}

int Machine::device_of(Memory memory) const {
  if (!memory.is_gpu || memory.number >= options_.memories) {
    detail::invalid(memory, " is not among this backend's ", options_.memories,
                    " GPU memories; CudaOptions::memories offers more");
  }
  return options_.devices[memory.number % options_.devices.size()];
}

Queue Machine::queue_of(cudaStream_t stream) const {
  Queue queue{stream, 0};
  if (devices_.size() == 1) return queue;
  // The runtime's own call for this is new in 12.8, and fails during a capture.
  const bool is_default =
      stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
  CUcontext context = nullptr;
  if (!is_default && (get_stream_context_(stream, &context) != CUDA_SUCCESS ||
                      push_context_(context) != CUDA_SUCCESS)) {
    detail::invalid("the stream is not a live CUDA stream");
  }
  const cudaError_t status = cudaGetDevice(&queue.device);
  if (!is_default) pop_context_(&context);
  check(status, "tell a stream's device");
  return queue;
}

bool Machine::could_reach(int device, int other) const {
  int can = 0;
  return options_.peer_access && worked(cudaDeviceCanAccessPeer(&can, device, other)) && can != 0;
}

bool Machine::reaches(int device, int other) {
  if (device == other) return true;
  auto& access = devices_[static_cast<std::size_t>(device)].peers[static_cast<std::size_t>(other)];
  if (access == Access::unknown) {
    bool enabled = false;
    if (could_reach(device, other)) {
      const OnDevice guard(device);
      const cudaError_t status = cudaDeviceEnablePeerAccess(other, 0);
      enabled = worked(status) || status == cudaErrorPeerAccessAlreadyEnabled;
    }
    access = enabled ? Access::possible : Access::impossible;
  }
  return access == Access::possible;
}

unsigned Machine::block_limit(int device) {
  std::atomic<unsigned>& limit = devices_[static_cast<std::size_t>(device)].block_limit;
  if (limit == 0) {
    const OnDevice guard(device);
    check(load_kernels(), "load copyplan's kernels on device ", device);
    const int resident = attribute(cudaDevAttrMultiProcessorCount, device) *
                         attribute(cudaDevAttrMaxThreadsPerMultiProcessor, device);
    limit = std::max(1U, static_cast<unsigned>(options_.gpu_share * resident / kThreads));
  }
  return limit;
}

// Typical figures; `measure_links` finds a machine's own.
Topology Machine::topology() const {
  constexpr double kCallNs = 2500;
  constexpr double kTableEntryNs = 5;
  constexpr double kThroughHostGbPerS = 20;
  if (options_.memories >= Topology::kMaxMemories) {
    detail::fail(ErrorCode::too_large, "a topology has at most ", Topology::kMaxMemories,
                 " memories");
  }
  std::vector<Memory> memories{host()};
  for (std::uint32_t i = 0; i < options_.memories; ++i) memories.push_back(gpu(i));
  std::vector<Link> links;
  for (const Memory from : memories) {
    for (const Memory to : memories) {
      Link link = Topology::default_link(from, to);
      bool is_fused = !options_.copy_engines_only;
      if (from.is_gpu && to.is_gpu) {
        const int a = device_of(from);
        const int b = device_of(to);
        if (a == b) {
          link.gb_per_s = Topology::default_link(from, from).gb_per_s;
        } else if (!could_reach(a, b) && !could_reach(b, a)) {
          link.gb_per_s = kThroughHostGbPerS;
          is_fused = false;
        }
      }
      link.latency_ns = is_fused ? kTableEntryNs : kCallNs;
      links.push_back(link);
    }
  }
  return Topology(links);
}

void Machine::synchronize() noexcept {
  int current = 0;
  if (!worked(cudaGetDevice(&current))) return;
  bool switched = false;
  for (int device = 0; const Device& state : devices_) {
    if (state.is_used && worked(cudaSetDevice(device))) {
      worked(cudaDeviceSynchronize());
      switched |= device != current;
    }
    ++device;
  }
  if (switched) worked(cudaSetDevice(current));
}

bool Machine::is_pinned(const void* host_address) const {
  CUpointer_attribute name = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;
  void* value = &type;
  get_attributes_(1, &name, &value, std::bit_cast<Address>(host_address));
  return type == CU_MEMORYTYPE_HOST;
}

bool Machine::try_pageable(void* to, const void* from, std::uint64_t bytes, bool is_upload,
                           cudaStream_t stream) const {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  if (is_capturing_(stream, &capture) != CUDA_SUCCESS || capture != CU_STREAM_CAPTURE_STATUS_NONE)
    return false;
  if (!is_upload) return download_(to, std::bit_cast<Address>(from), bytes, stream) == CUDA_SUCCESS;
  // The driver reads a small pageable source at once, even while the stream waits for an event.
  return query_stream_(stream) == CUDA_SUCCESS &&
         upload_(std::bit_cast<Address>(to), from, bytes, stream) == CUDA_SUCCESS;
}

std::optional<Machine::Pinned> Machine::pinned_around(Address address) const {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const cudaPointerAttributes found = attributes_of(reinterpret_cast<const void*>(address));
  if (found.type == cudaMemoryTypeDevice) {
    detail::invalid("storage that claims to be in a host's memory is on device ", found.device);
  }
  if (found.type != cudaMemoryTypeHost) return std::nullopt;
  Address begin = 0;
  std::size_t size = 0;
  std::array names{CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, 2> values{&begin, &size};
  if (get_attributes_(2, names.data(), values.data(), address) != CUDA_SUCCESS) return std::nullopt;

  Pinned pinned{{begin, begin + size}, std::nullopt};
  if (found.devicePointer != nullptr) {
    pinned.to_mapped = std::bit_cast<Address>(found.devicePointer) - address;
    // The driver may give the range as the device addresses it.
    if (address - begin >= size) begin -= *pinned.to_mapped;
    pinned.addresses = {begin, begin + size};
  }
  return address - begin < size ? std::optional(pinned) : std::nullopt;
}

}  // namespace copyplan::cuda

#include "cuda/machine.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "cuda/kernels/launch.hpp"
#include "host/system.hpp"

namespace copyplan::cuda {
namespace {

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device), "describe device ", device);
  return value;
}

// Freeing memory waits for all work of its context. So does cudaDeviceSynchronize, but that
// ruins any graph that another thread is capturing, and is left for when the device is full.
void drain_current_context() {
  void* token = nullptr;
  worked(worked(cudaMalloc(&token, 1)) ? cudaFree(token) : cudaDeviceSynchronize());
}

bool is_default(cudaStream_t stream) {
  return stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
}

// Any use of the default stream would ruin the capture of a stream that is ordered with it.
void check_default_stream(cudaStream_t stream) {
  if (stream != nullptr && stream != cudaStreamLegacy) return;
  CUstreamCaptureStatus unused{};
  if (driver().is_capturing(stream, &unused) != CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return;
  detail::fail(ErrorCode::unsupported,
               "the default stream cannot be used while a blocking stream is being captured; "
               "create that one with cudaStreamNonBlocking");
}

}  // namespace

OnStream::OnStream(Machine& machine, cudaStream_t stream)
    : visit(machine.context_of(stream)), queue{stream, machine.current_device()} {
  check_default_stream(stream);
}

Machine::Machine(CudaOptions options) : options_(std::move(options)) {
  if (is_forked_child()) current_context();  // It throws the reason.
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
  if (options_.threads == 0) options_.threads = std::clamp(detail::usable_cores() * 3 / 4, 1U, 12U);
  if (!(options_.gpu_share > 0 && options_.gpu_share <= 1)) {
    detail::invalid("gpu_share must be above 0 and at most 1");
  }
  if (options_.ring_bytes < 64 << 10) detail::invalid("ring_bytes must be at least 64 KiB");
  if (options_.threads > 256) detail::invalid("threads must be at most 256");
}

int Machine::device_of(Memory memory) const {
  if (!memory.is_gpu || memory.number >= options_.memories) {
    detail::invalid(memory, " is not among this backend's ", options_.memories,
                    " GPU memories; CudaOptions::memories offers more");
  }
  return options_.devices[memory.number % options_.devices.size()];
}

int Machine::current_device() const {
  int device = 0;
  if (devices_.size() > 1) check(cudaGetDevice(&device), "tell the current device");
  return device;
}

int Machine::home_device() const {
  const std::vector<int>& ours = options_.devices;
  if (current_context() != nullptr && std::ranges::count(ours, current_device()) > 0) {
    return current_device();
  }
  const auto used = std::ranges::find_if(
      ours, [&](int device) { return devices_[static_cast<std::size_t>(device)].is_used.load(); });
  return used != ours.end() ? *used : ours.front();
}

// Like the runtime, we keep a primary context for the rest of the process.
CUcontext Machine::context_on(int device) {
  CUcontext current = current_context();
  if (current != nullptr && current_device() == device) return current;
  std::atomic<CUcontext>& primary = devices_[static_cast<std::size_t>(device)].primary_context;
  if (primary == nullptr) {
    CUdevice handle = 0;
    CUcontext context = nullptr;
    check(driver().get_device(&handle, device), "find device ", device);
    check(driver().retain_primary_context(&context, handle), "start device ", device);
    primary = context;
  }
  return primary;
}

CUcontext Machine::context_of(cudaStream_t stream) {
  CUcontext context = current_context();
  if (is_default(stream)) return context != nullptr ? context : context_on(home_device());
  if (retired_.contains(stream) || driver().get_stream_context(stream, &context) != CUDA_SUCCESS) {
    detail::invalid("the stream was destroyed, or is not one of CUDA's");
  }
  return context;
}

void Machine::retire(cudaStream_t stream) {
  if (!is_default(stream)) retired_.add({stream, {context_of(stream)}});
}

bool Machine::may_launch() const { return !options_.copy_engines_only && has_kernels(); }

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
      const Visit visit(context_on(device));
      const cudaError_t status = cudaDeviceEnablePeerAccess(other, 0);
      enabled = worked(status) || status == cudaErrorPeerAccessAlreadyEnabled;
    }
    access = enabled ? Access::possible : Access::impossible;
  }
  return access == Access::possible;
}

unsigned Machine::block_limit(int device) {
  std::atomic<unsigned>& limit = devices_[static_cast<std::size_t>(device)].block_limit;
  if (limit == 0 && has_kernels()) {
    const Visit visit(context_on(device));
    check(load_kernels(), "load copyplan's kernels on device ", device);
    const int resident = attribute(cudaDevAttrMultiProcessorCount, device) *
                         attribute(cudaDevAttrMaxThreadsPerMultiProcessor, device);
    limit = std::max(1U, static_cast<unsigned>(options_.gpu_share * resident / kFewThreads));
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

void Machine::drain(std::optional<int> except) {
  for (int device = 0; std::cmp_less(device, devices_.size()); ++device) {
    if (device == except || !devices_[static_cast<std::size_t>(device)].is_used) continue;
    const Visit visit(context_on(device));
    drain_current_context();
  }
}

bool Machine::is_pinned(const void* host_address) {
  CUpointer_attribute name = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;
  void* value = &type;
  driver().get_attributes(1, &name, &value, std::bit_cast<Address>(host_address));
  return type == CU_MEMORYTYPE_HOST;
}

bool Machine::is_on_device(const void* address, int device) {
  if (current_context() == nullptr) return false;
  std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  unsigned type = 0;
  int owner = -1;
  std::array<void*, 2> values{&type, &owner};
  driver().get_attributes(2, names.data(), values.data(), std::bit_cast<Address>(address));
  return type == CU_MEMORYTYPE_DEVICE && owner == device;
}

bool Machine::try_pageable(void* to, const void* from, std::uint64_t bytes, bool is_upload,
                           cudaStream_t stream) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  if (driver().is_capturing(stream, &capture) != CUDA_SUCCESS ||
      capture != CU_STREAM_CAPTURE_STATUS_NONE)
    return false;
  if (!is_upload)
    return driver().download(to, std::bit_cast<Address>(from), bytes, stream) == CUDA_SUCCESS;
  // The driver reads a small pageable source at once, even while the stream waits for an event.
  return driver().query_stream(stream) == CUDA_SUCCESS &&
         driver().upload(std::bit_cast<Address>(to), from, bytes, stream) == CUDA_SUCCESS;
}

std::optional<Machine::Pinned> Machine::pinned_around(Address address) {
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
  if (driver().get_attributes(2, names.data(), values.data(), address) != CUDA_SUCCESS)
    return std::nullopt;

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

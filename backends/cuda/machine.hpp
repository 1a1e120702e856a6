#pragma once

#include <atomic>
#include <deque>
#include <optional>

#include "copyplan/backends/cuda.hpp"
#include "cuda/calls.hpp"
#include "cuda/kernels/memory.hpp"
#include "cuda/retired.hpp"
#include "cuda/scratch.hpp"

namespace copyplan::cuda {

/// The GPUs: which memory lives where, and what can reach what.
class Machine {
 public:
  explicit Machine(CudaOptions options);

  [[nodiscard]] const CudaOptions& options() const { return options_; }
  /// Throws unless the memory is one of this backend's GPU memories.
  [[nodiscard]] int device_of(Memory memory) const;
  /// The device for work that names none. It is one that has a context already, if any has.
  [[nodiscard]] int home_device() const;
  /// The device of the current context, of which there must be one.
  [[nodiscard]] int current_device() const;

  /// The caller's context if that is on the device, else the device's primary one.
  [[nodiscard]] CUcontext context_on(int device);
  /// A default stream is that of the current context. Throws for a stream that was retired.
  [[nodiscard]] CUcontext context_of(cudaStream_t stream);
  void retire(cudaStream_t stream);

  /// Whether copies may run as kernels just now.
  [[nodiscard]] bool may_launch() const;
  /// Whether kernels on one device can use another's memory. Enables that at the first need.
  bool reaches(int device, int other);
  /// The most blocks that a kernel of ours may have on a device. Readies it at the first need.
  unsigned block_limit(int device);
  ScratchPool& scratch_on(int device) { return devices_[static_cast<std::size_t>(device)].scratch; }
  [[nodiscard]] Topology topology() const;
  /// Waits for the devices that have been used, but for one, and disturbs no graph capture.
  void drain(std::optional<int> except = {});
  void note_use(int device) {
    devices_[static_cast<std::size_t>(device)].is_used.store(true, std::memory_order_relaxed);
  }

  /// The stretch of host memory that one allocation or registration pins.
  struct Pinned {
    Range addresses;
    std::optional<Address> to_mapped;  ///< Added to a host address, it gives the current device's.
  };
  /// Asks the driver, every time: an answer that was kept could go stale.
  [[nodiscard]] static std::optional<Pinned> pinned_around(Address address);

  /// The same question about one byte, in the shortest time.
  [[nodiscard]] static bool is_pinned(const void* host_address);
  /// True only for a plain allocation of that device. It is as quick, and needs no visit.
  [[nodiscard]] static bool is_on_device(const void* address, int device);

  /// Queues one small copy from or to pageable memory, if that can be done at once. It calls the
  /// driver directly, which wins back most of the time that its checks take.
  static bool try_pageable(void* to, const void* from, std::uint64_t bytes, bool is_upload,
                           cudaStream_t stream);

 private:
  enum class Access : std::uint8_t { unknown, possible, impossible };
  struct Device {
    std::atomic<CUcontext> primary_context = nullptr;
    std::atomic<unsigned> block_limit = 0;
    std::atomic<bool> is_used = false;
    std::deque<std::atomic<Access>> peers;
    ScratchPool scratch;
  };

  [[nodiscard]] bool could_reach(int device, int other) const;

  CudaOptions options_;
  std::deque<Device> devices_;  // All that are visible, by their number.
  RetiredStreams retired_;
};

/// A visit to a stream's context.
struct OnStream {
  OnStream(Machine& machine, cudaStream_t stream);

  Visit visit;
  Queue queue;
};

inline cudaPointerAttributes attributes_of(const void* pointer) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, pointer), "tell what memory an address is in");
  return attributes;
}

}  // namespace copyplan::cuda

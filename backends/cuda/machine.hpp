#pragma once

#include <cuda.h>

#include <atomic>
#include <deque>
#include <optional>

#include "copyplan/backends/cuda.hpp"
#include "cuda/calls.hpp"
#include "cuda/kernel.hpp"

namespace copyplan::cuda {

/// The GPUs: which memory lives where, and what can reach what.
class Machine {
 public:
  explicit Machine(CudaOptions options);

  [[nodiscard]] const CudaOptions& options() const { return options_; }
  /// Throws unless the memory is one of this backend's GPU memories.
  [[nodiscard]] int device_of(Memory memory) const;
  /// A default stream is that of the current device.
  [[nodiscard]] Queue queue_of(cudaStream_t stream) const;

  [[nodiscard]] OnDevice enter(int device) const {
    return devices_.size() == 1 ? OnDevice() : OnDevice(device);
  }

  /// Whether kernels on one device can use another's memory. Enables that at the first need.
  bool reaches(int device, int other);
  /// The most blocks that a kernel of ours may have on a device. Readies it at the first need.
  unsigned block_limit(int device);
  [[nodiscard]] Topology topology() const;
  /// Waits for all devices that have been used.
  void synchronize() noexcept;
  void note_use(int device) {
    devices_[static_cast<std::size_t>(device)].is_used.store(true, std::memory_order_relaxed);
  }

  /// The stretch of host memory that one allocation or registration pins.
  struct Pinned {
    Range addresses;
    std::optional<Address> to_mapped;  ///< Added to a host address, it gives the current device's.
  };
  /// Asks the driver, every time: an answer that was kept could go stale.
  [[nodiscard]] std::optional<Pinned> pinned_around(Address address) const;

  /// The same question about one byte, in the shortest time.
  [[nodiscard]] bool is_pinned(const void* host_address) const;

  /// Queues one small copy from or to pageable memory, if that can be done at once. It calls the
  /// driver directly, which wins back most of the time that its checks take.
  bool try_pageable(void* to, const void* from, std::uint64_t bytes, bool is_upload,
                    cudaStream_t stream) const;

 private:
  enum class Access : std::uint8_t { unknown, possible, impossible };
  struct Device {
    std::atomic<unsigned> block_limit = 0;
    std::atomic<bool> is_used = false;
    std::deque<std::atomic<Access>> peers;
  };

  [[nodiscard]] bool could_reach(int device, int other) const;

  CudaOptions options_;
  std::deque<Device> devices_;  // All that are visible, by their number.
  decltype(&cuPointerGetAttributes) get_attributes_ = nullptr;
  decltype(&cuStreamIsCapturing) is_capturing_ = nullptr;
  decltype(&cuStreamQuery) query_stream_ = nullptr;
  decltype(&cuMemcpyHtoDAsync) upload_ = nullptr;
  decltype(&cuMemcpyDtoHAsync) download_ = nullptr;
  decltype(&cuStreamGetCtx) get_stream_context_ = nullptr;
  decltype(&cuCtxPushCurrent) push_context_ = nullptr;
  decltype(&cuCtxPopCurrent) pop_context_ = nullptr;
};

inline cudaPointerAttributes attributes_of(const void* pointer) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, pointer), "tell what memory an address is in");
  return attributes;
}

}  // namespace copyplan::cuda

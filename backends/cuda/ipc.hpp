#pragma once

#include <mutex>

#include "copyplan/backends/sharing.hpp"
#include "cuda/machine.hpp"

namespace copyplan::cuda {

/// Shares device memory by CUDA IPC, which takes what `cudaMalloc` gave, but neither a pool's
/// memory nor mapped virtual memory.
class Ipc final : public Sharing {
 public:
  explicit Ipc(Machine& machine) : machine_(machine) {}

  [[nodiscard]] DeviceId device_id(Memory memory) override;
  [[nodiscard]] std::uint64_t allocation_id(const Source& storage) override;
  [[nodiscard]] std::optional<Offer> offer(const Source& storage) override;
  [[nodiscard]] std::shared_ptr<const void> open(const Handle& allocation, Memory reader) override;
  [[nodiscard]] Backend& without_kernels() override;

 private:
  Machine& machine_;
  std::mutex mutex_;
  std::map<int, DeviceId> device_ids_;  // CUDA is slow to tell them.
  std::unique_ptr<CudaBackend> engines_;
};

}  // namespace copyplan::cuda

#include "cuda/ipc.hpp"

#include <bit>

namespace copyplan::cuda {
namespace {

// What the driver knows of the allocation around an address.
struct Allocation {
  explicit Allocation(const void* address) {
    std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                     CU_POINTER_ATTRIBUTE_BUFFER_ID, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                     CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    std::array<void*, names.size()> values{&type, &device, &id, &begin, &bytes};
    driver().get_attributes(names.size(), names.data(), values.data(),
                            std::bit_cast<CUdeviceptr>(address));
  }

  unsigned type = 0;
  int device = 0;
  unsigned long long id = 0;
  CUdeviceptr begin = 0;
  std::size_t bytes = 0;
};

}  // namespace

Sharing::DeviceId Ipc::device_id(Memory memory) {
  const int device = machine_.device_of(memory);
  const Visit visit(machine_.context_on(device));
  const std::lock_guard lock(mutex_);
  if (!device_ids_.contains(device)) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device), "describe device ", device);
    device_ids_[device] = std::bit_cast<DeviceId>(properties.uuid);
  }
  return device_ids_[device];
}

std::uint64_t Ipc::allocation_id(const Source& storage) {
  const int device = machine_.device_of(storage.memory);
  const Visit visit(machine_.context_on(device));
  const Allocation found(storage.data);
  return found.type == CU_MEMORYTYPE_DEVICE && found.device == device ? found.id + 1 : 0;
}

// A handle stands for a whole allocation, of which a caller's allocator may have given a part.
std::optional<Sharing::Offer> Ipc::offer(const Source& storage) {
  const Visit visit(machine_.context_on(machine_.device_of(storage.memory)));
  const Allocation found(storage.data);
  const std::uint64_t offset = std::bit_cast<CUdeviceptr>(storage.data) - found.begin;
  cudaIpcMemHandle_t handle{};
  if (offset + storage.bytes > found.bytes ||
      !worked(cudaIpcGetMemHandle(&handle, std::bit_cast<void*>(found.begin)))) {
    return std::nullopt;
  }
  return Offer{std::bit_cast<Handle>(handle), offset};
}

// CUDA counts how often a handle has been opened, so exchanges need not know of each other.
std::shared_ptr<const void> Ipc::open(const Handle& allocation, Memory reader) {
  const Visit visit(machine_.context_on(machine_.device_of(reader)));
  void* first = nullptr;
  if (!worked(cudaIpcOpenMemHandle(&first, std::bit_cast<cudaIpcMemHandle_t>(allocation),
                                   cudaIpcMemLazyEnablePeerAccess))) {
    return nullptr;
  }
  return std::shared_ptr<void>(first, Releaser<cudaIpcCloseMemHandle>{current_context()});
}

Backend& Ipc::without_kernels() {
  const std::lock_guard lock(mutex_);
  if (!engines_) {
    CudaOptions options = machine_.options();
    options.copy_engines_only = true;
    engines_ = std::make_unique<CudaBackend>(std::move(options));
  }
  return *engines_;
}

}  // namespace copyplan::cuda

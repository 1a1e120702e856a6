#include "cuda/pooled.hpp"

#include <algorithm>

namespace copyplan::cuda {

cudaMemPool_t PooledMemory::pool_of(int device) {
  const std::lock_guard lock(mutex_);
  if (const auto found = pools_.find(device); found != pools_.end()) return found->second.get();
  // Peer access does not reach pooled memory, and fast copies between GPUs matter more.
  const bool has_peers = std::ranges::any_of(machine_.options().devices, [&](int other) {
    int can = 0;
    return other != device && worked(cudaDeviceCanAccessPeer(&can, other, device)) && can != 0;
  });
  return pools_.emplace(device, has_peers ? nullptr : new_pool(device)).first->second.get();
}

void* PooledMemory::allocate(int device, std::uint64_t bytes) {
  cudaMemPool_t pool = pool_of(device);
  if (pool == nullptr) return nullptr;
  // A stream of its own has no other work, so the memory is ready for all streams at once.
  const StreamHandle stream = new_stream();
  void* data = nullptr;
  check(cudaMallocFromPoolAsync(&data, bytes, pool, stream.get()), "allocate ", bytes,
        " bytes of device memory");
  try {
    Queue{stream.get()}.synchronize();
    const std::lock_guard lock(mutex_);
    allocations_.insert(data);
  } catch (...) {
    worked(cudaFreeAsync(data, stream.get()));
    throw;
  }
  return data;
}

bool PooledMemory::owns(const void* data) {
  const std::lock_guard lock(mutex_);
  return allocations_.contains(data);
}

void PooledMemory::free(void* data) {
  {
    const std::lock_guard lock(mutex_);
    allocations_.erase(data);
  }
  const StreamHandle stream = new_stream();
  worked(cudaFreeAsync(data, stream.get()));
  Queue{stream.get()}.synchronize();  // Only then does the pool give the memory to the device.
}

}  // namespace copyplan::cuda

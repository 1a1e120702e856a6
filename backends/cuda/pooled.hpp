#pragma once

#include <map>
#include <mutex>
#include <set>

#include "cuda/machine.hpp"

namespace copyplan::cuda {

/// Device memory from CUDA's stream-ordered allocator. Unlike `cudaFree`, freeing it does not wait
/// for the device. The pools keep nothing back, since their users do the caching.
class PooledMemory {
 public:
  explicit PooledMemory(Machine& machine) : machine_(machine) {}

  /// Within a visit to the device. Null if plain allocations must serve there.
  void* allocate(int device, std::uint64_t bytes);
  [[nodiscard]] bool owns(const void* data);
  /// Within a visit to its device. No queued work uses it.
  void free(void* data);

 private:
  cudaMemPool_t pool_of(int device);

  Machine& machine_;
  std::mutex mutex_;
  std::map<int, PoolHandle> pools_;  // By device; null where there is none.
  std::set<const void*> allocations_;
};

}  // namespace copyplan::cuda

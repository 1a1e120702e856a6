#pragma once

#include "cuda/calls.hpp"

namespace copyplan::cuda {

/// Working memory on one device. It is taken and given back in stream order, so neither waits, and
/// a graph can capture both.
class ScratchPool {
 public:
  /// Null if the device has no room, or no such allocator. The queue is on this pool's device.
  void* take(std::uint64_t bytes, const Queue& queue) {
    {
      const std::lock_guard lock(mutex_);
      if (!pool_) create(queue.device);
      if (!pool_) return nullptr;
    }
    void* data = nullptr;
    const cudaError_t status = cudaMallocFromPoolAsync(&data, bytes, pool_.get(), queue.stream);
    if (status == cudaErrorMemoryAllocation && !worked(status)) return nullptr;
    check(status, "take ", bytes, " bytes of working memory");
    return data;
  }

 private:
  void create(int device) {
    pool_ = new_pool(device);
    cudaMemPool_t pool = pool_.get();
    if (pool == nullptr) return;
    std::uint64_t kept_bytes = 64 << 20;
    worked(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
    int allowed = 0;  // Or one stream could be made to wait for another's memory.
    worked(cudaMemPoolSetAttribute(pool, cudaMemPoolReuseAllowInternalDependencies, &allowed));
  }

  std::mutex mutex_;
  PoolHandle pool_;
};

}  // namespace copyplan::cuda

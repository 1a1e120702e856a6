// The simulated runtime's stream-ordered allocator.

#include <cstring>

#include "cuda/simulated_state.hpp"

using namespace copyplan::simulated;

extern "C" {

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* /*properties*/) {
  static char handle = 0;
  *pool = reinterpret_cast<cudaMemPool_t>(&handle);
  return cudaSuccess;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t /*pool*/) { return cudaSuccess; }

cudaError_t cudaMallocFromPoolAsync(void** data, size_t bytes, cudaMemPool_t /*pool*/,
                                    cudaStream_t /*stream*/) {
  const cudaError_t status = cudaMalloc(data, bytes);
  if (status == cudaSuccess) mark_as_pool(*data);
  return status;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*which*/,
                                    void* /*value*/) {
  return cudaSuccess;
}

// The memory goes when the queued work does: once it has run, or with its graph.
cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  return call("cudaFreeAsync", false, [&](State& s) {
    const auto release = [&s](void* freed) { s.allocations.erase(s.find(freed)->addresses.end); };
    s.push(stream, [owner = std::shared_ptr<void>(data, release)] {});
    return cudaSuccess;
  });
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t stream) {
  return call("cudaMemsetAsync", true, [&](State& s) {
    s.push(stream, [=] { std::memset(data, value, bytes); });
    return cudaSuccess;
  });
}

}  // extern "C"

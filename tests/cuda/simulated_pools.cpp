// The simulated runtime's stream-ordered allocator.

#include <cuda_runtime_api.h>

#include "cuda/simulated.hpp"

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
  if (status == cudaSuccess) copyplan::simulated::mark_as_pool(*data);
  return status;
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t /*stream*/) { return cudaFree(data); }

}  // extern "C"

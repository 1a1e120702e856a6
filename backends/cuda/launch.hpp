#pragma once

#include <cuda_runtime_api.h>

#include "cuda/kernel.hpp"

// All that needs nvcc. Each call acts on the current device.

namespace copyplan::cuda {

/// False in a caller's static constructors that run before the kernels are registered with CUDA,
/// and in its static destructors that run after they are withdrawn.
bool has_kernels();
/// Loads the kernels now. At their first launch, loading could wait for the whole device.
cudaError_t load_kernels();
cudaError_t launch_copy(const Launch& launch, unsigned blocks, cudaStream_t stream);
cudaError_t launch_fill(const FillJob& job, unsigned blocks, cudaStream_t stream);

}  // namespace copyplan::cuda

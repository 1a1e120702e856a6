#pragma once

#include <cuda_runtime_api.h>

#include "cuda/kernel.hpp"

// All that needs nvcc. Each call acts on the current device.

namespace copyplan::cuda {

/// Loads the kernels now. At their first launch, loading could wait for the whole device.
cudaError_t load_kernels();
cudaError_t launch_copy(const Launch& launch, unsigned blocks, cudaStream_t stream);
cudaError_t launch_fill(const FillJob& job, unsigned blocks, cudaStream_t stream);

}  // namespace copyplan::cuda

#pragma once

#include <cuda_runtime_api.h>

#include "cuda/kernels/job.hpp"

// All that needs nvcc. Each call acts on the current device.

namespace copyplan::cuda {

/// The threads of a block of the copy kernel: few within a GPU, and many over the host link.
inline constexpr unsigned kFewThreads = 256;
inline constexpr unsigned kManyThreads = 768;

/// False in a caller's static constructors that run before the kernels are registered with CUDA,
/// and in its static destructors that run after they are withdrawn.
bool has_kernels();
/// Loads the kernels now. At their first launch, loading could wait for the whole device.
cudaError_t load_kernels();
cudaError_t launch_copy(const Launch& launch, unsigned blocks, unsigned threads,
                        cudaStream_t stream);
cudaError_t launch_permute(const Launch& launch, unsigned blocks, cudaStream_t stream);
cudaError_t launch_claim(const Launch& launch, cudaStream_t stream);

}  // namespace copyplan::cuda

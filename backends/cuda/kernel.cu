#include <atomic>

#include "cuda/launch.hpp"

// Lets a kernel index its parameter where it lies, without a copy for each thread.
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700
#define COPYPLAN_IN_PLACE __grid_constant__
#else
#define COPYPLAN_IN_PLACE
#endif

namespace copyplan::cuda {
namespace {

// A launch takes longer the larger its parameter, so a short one gets a kernel of its own.
constexpr std::size_t kFewWords = 63;

// Each block walks the tiles. It reads a tile's table entries in one go, a tile ahead of their use,
// because they may lie across the host link.
template <std::size_t Words>
__global__ void __launch_bounds__(kThreads)
    copyplan_copy(const COPYPLAN_IN_PLACE Parameters<Words> launch) {
  __shared__ Run runs[kThreads];
  unsigned job = 0;
  Run next = find_run(launch, job, blockIdx.x, threadIdx.x);
  for (std::uint64_t tile = blockIdx.x; tile < launch.tiles;) {
    const unsigned lane_shift = launch.jobs[job].lane_shift;
    runs[threadIdx.x] = next;
    __syncthreads();
    const Run run = runs[threadIdx.x >> lane_shift];
    __syncthreads();
    tile += gridDim.x;
    if (tile < launch.tiles) next = find_run(launch, job, tile, threadIdx.x);
    move_run(run, threadIdx.x & ((1U << lane_shift) - 1), 1U << lane_shift);
  }
}

__global__ void __launch_bounds__(kThreads) copyplan_fill(const COPYPLAN_IN_PLACE FillJob job) {
  fill_share(job, std::uint64_t{blockIdx.x} * kThreads + threadIdx.x,
             std::uint64_t{gridDim.x} * kThreads);
}

// Unlike <<<>>>, this returns its own status, and leaves an error of the caller's pending.
template <class Parameter>
cudaError_t start(void (*kernel)(Parameter), const void* parameter, unsigned blocks,
                  cudaStream_t stream) {
  void* arguments[] = {const_cast<void*>(parameter)};
  // Early releases of CUDA 12 take no typed pointer here.
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel), blocks, kThreads, arguments, 0,
                          stream);
}

// nvcc registers and withdraws the kernels together with this file's static objects.
std::atomic<bool> is_registered = false;
const struct Registered {
  Registered() { is_registered = true; }
  ~Registered() { is_registered = false; }
} registered;

}  // namespace

bool has_kernels() { return is_registered; }

cudaError_t load_kernels() {
  cudaFuncAttributes unused;
  cudaError_t status = cudaFuncGetAttributes(&unused, copyplan_copy<kFewWords>);
  if (status == cudaSuccess) status = cudaFuncGetAttributes(&unused, copyplan_copy<kLaunchWords>);
  if (status == cudaSuccess) status = cudaFuncGetAttributes(&unused, copyplan_fill);
  return status;
}

cudaError_t launch_copy(const Launch& launch, unsigned blocks, cudaStream_t stream) {
  return launch.used_words <= kFewWords
             ? start(copyplan_copy<kFewWords>, &launch.parameters, blocks, stream)
             : start(copyplan_copy<kLaunchWords>, &launch.parameters, blocks, stream);
}

cudaError_t launch_fill(const FillJob& job, unsigned blocks, cudaStream_t stream) {
  return start(copyplan_fill, &job, blocks, stream);
}

}  // namespace copyplan::cuda

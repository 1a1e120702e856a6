#include <atomic>

#include "cuda/kernels/claim.hpp"
#include "cuda/kernels/copy.hpp"
#include "cuda/kernels/launch.hpp"
#include "cuda/kernels/permute.hpp"

// Lets a kernel index its parameter where it lies, without a copy for each thread.
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700
#define COPYPLAN_IN_PLACE __grid_constant__
#else
#define COPYPLAN_IN_PLACE
#endif

namespace copyplan::cuda {
namespace {

// A launch takes longer the larger its parameter, so a short one gets a kernel of its own.
constexpr std::size_t kFewBytes = 496;
constexpr std::size_t kFewTileBytes = 1008;
using AnyParameters = Parameters<kLaunchBytes>;

// The bound leaves a multiprocessor registers for four small blocks.
template <std::size_t Bytes>
__global__ void __launch_bounds__(4 * kFewThreads)
    copyplan_copy(const COPYPLAN_IN_PLACE Parameters<Bytes> launch) {
  const unsigned warps = blockDim.x / kWarp;
  // The shuffle tells the compiler that a warp's threads agree, and so share their job's fields.
  const unsigned warp = __shfl_sync(~0U, threadIdx.x / kWarp, 0);
  copy_share(launch, blockIdx.x * warps + warp, gridDim.x * warps, threadIdx.x % kWarp);
}

// Tiles take turns at two halves of shared memory, so that each needs only one barrier.
template <class Element, class Word, std::size_t Bytes>
__global__ void __launch_bounds__(kTileThreads, resident_tiles(sizeof(Word)))
    copyplan_permute(const COPYPLAN_IN_PLACE Parameters<Bytes> launch) {
  __shared__ alignas(8) std::byte shared[2 * kSharedBytes];
  const Job& job = launch.job();
  TileThread<Element, Word> thread(job, threadIdx.x);
  thread.read(blockIdx.x);
  thread.plan_writes();
  unsigned half = 0;
  for (std::uint32_t unit = blockIdx.x; unit < job.units; half = kSharedBytes - half) {
    thread.put(&shared[half]);
    __syncthreads();
    unit += gridDim.x;
    if (unit < job.units) thread.read(unit);
    thread.write(&shared[half]);
  }
}

__global__ void __launch_bounds__(kFewThreads)
    copyplan_claim(const COPYPLAN_IN_PLACE AnyParameters launch) {
  claim(launch.job(), blockIdx.x * kFewThreads + threadIdx.x);
}

// Early releases of CUDA 12 take no typed pointer to a kernel.
template <class Parameter>
const void* untyped(void (*kernel)(Parameter)) {
  return reinterpret_cast<const void*>(kernel);
}

template <std::size_t Bytes>
const void* permute_kernel(unsigned element_bytes, bool is_packed) {
  return with_tile_types(element_bytes, is_packed, [](auto element, auto word) {
    return untyped(copyplan_permute<decltype(element), decltype(word), Bytes>);
  });
}

// Unlike <<<>>>, this returns its own status, and leaves an error of the caller's pending.
cudaError_t start(const void* kernel, const Launch& launch, unsigned blocks, unsigned threads,
                  cudaStream_t stream) {
  void* arguments[] = {const_cast<AnyParameters*>(&launch.parameters)};
  return cudaLaunchKernel(kernel, blocks, threads, arguments, 0, stream);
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
  cudaError_t status = cudaSuccess;
  const auto load = [&](const void* kernel) {
    cudaFuncAttributes unused;
    if (status == cudaSuccess) status = cudaFuncGetAttributes(&unused, kernel);
  };
  load(untyped(copyplan_copy<kFewBytes>));
  load(untyped(copyplan_copy<kLaunchBytes>));
  load(untyped(copyplan_claim));
  for (const unsigned element_bytes : {1, 2, 4, 8}) {
    for (const bool is_packed : {false, true}) {
      load(permute_kernel<kFewTileBytes>(element_bytes, is_packed));
      load(permute_kernel<kLaunchBytes>(element_bytes, is_packed));
    }
  }
  return status;
}

cudaError_t launch_copy(const Launch& launch, unsigned blocks, unsigned threads,
                        cudaStream_t stream) {
  const void* const kernel = launch.used_bytes <= kFewBytes ? untyped(copyplan_copy<kFewBytes>)
                                                            : untyped(copyplan_copy<kLaunchBytes>);
  return start(kernel, launch, blocks, threads, stream);
}

cudaError_t launch_permute(const Launch& launch, unsigned blocks, cudaStream_t stream) {
  const auto kernel_for = launch.used_bytes <= kFewTileBytes ? permute_kernel<kFewTileBytes>
                                                             : permute_kernel<kLaunchBytes>;
  return start(kernel_for(launch.element_bytes, launch.is_packed), launch, blocks, kTileThreads,
               stream);
}

cudaError_t launch_claim(const Launch& launch, cudaStream_t stream) {
  const unsigned blocks = (launch.claimed_positions + kFewThreads - 1) / kFewThreads;
  return start(untyped(copyplan_claim), launch, blocks, kFewThreads, stream);
}

}  // namespace copyplan::cuda

#include <cub/device/device_memcpy.cuh>

#include "cuda/kernels.hpp"

namespace copyplan::bench {
namespace {

__global__ void check(const std::uint8_t* target, const Block* blocks, int* wrong) {
  const Block block = blocks[blockIdx.x];
  const bool is_aligned = (block.from | block.to | block.bytes) % 8 == 0;
  const std::uint64_t step = is_aligned ? 8 : 1;
  for (std::uint64_t i = step * threadIdx.x; i < block.bytes; i += step * blockDim.x) {
    const std::uint8_t* const at = target + block.to + i;
    if (is_aligned
            ? *reinterpret_cast<const std::uint64_t*>(at) != source_word((block.from + i) / 8)
            : *at != source_byte(block.from + i)) {
      *wrong = 1;
    }
  }
}

__global__ void plain_copy(uint4* to, const uint4* from) {
  const std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  to[i] = from[i];
}

__global__ void compute(float* result) {
  float values[4] = {1.0F * threadIdx.x, 2, 3, 4};
  for (int i = 0; i < 2000; ++i) {
    for (float& value : values) value = fmaf(value, 0.999F, 0.5F);
  }
  if (values[0] + values[1] + values[2] + values[3] == 0) *result = 0;
}

}  // namespace

void launch_check(const void* target, const Block* blocks, std::size_t count, int* wrong,
                  cudaStream_t stream) {
  check<<<count, 128, 0, stream>>>(static_cast<const std::uint8_t*>(target), blocks, wrong);
  must(cudaGetLastError());
}

void launch_plain_copy(void* to, const void* from, std::size_t bytes, cudaStream_t stream) {
  plain_copy<<<bytes / sizeof(uint4) / 256, 256, 0, stream>>>(static_cast<uint4*>(to),
                                                              static_cast<const uint4*>(from));
  must(cudaGetLastError());
}

void launch_compute(float* result, unsigned blocks, cudaStream_t stream) {
  compute<<<blocks, 256, 0, stream>>>(result);
  must(cudaGetLastError());
}

void launch_cub(void* scratch, std::size_t scratch_bytes, void* table, std::size_t count,
                cudaStream_t stream) {
  auto** const pointers = static_cast<char**>(table);
  must(cub::DeviceMemcpy::Batched(scratch, scratch_bytes, pointers, pointers + count,
                                  reinterpret_cast<std::size_t*>(pointers + 2 * count), count,
                                  stream));
}

}  // namespace copyplan::bench

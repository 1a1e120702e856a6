#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

#include "copyplan/backends/transfer.hpp"

namespace copyplan::bench {

inline void must(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

/// What every source holds at an offset.
COPYPLAN_HOST_DEVICE inline std::uint64_t source_word(std::uint64_t index) {
  const std::uint64_t mixed = (index + 1) * 0x9e3779b97f4a7c15;
  return mixed ^ mixed >> 29;
}
COPYPLAN_HOST_DEVICE inline std::uint8_t source_byte(std::uint64_t offset) {
  return static_cast<std::uint8_t>(source_word(offset / 8) >> 8 * (offset % 8));
}

/// Sets `wrong` unless each block of `target` holds its source's bytes.
void launch_check(const void* target, const Block* blocks, std::size_t count, int* wrong,
                  cudaStream_t stream);
/// The plainest copy kernel, for a route's ceiling.
void launch_plain_copy(void* to, const void* from, std::size_t bytes, cudaStream_t stream);
/// Arithmetic that fills the GPU and touches no memory.
void launch_compute(float* result, unsigned blocks, cudaStream_t stream);
/// `table` has `count` sources, then as many targets, then as many sizes.
void launch_cub(void* scratch, std::size_t scratch_bytes, void* table, std::size_t count,
                cudaStream_t stream);

}  // namespace copyplan::bench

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

/// Rows of one size, in one or more layers.
struct Rows {
  struct Side {
    [[nodiscard]] COPYPLAN_HOST_DEVICE std::byte* row(std::uint64_t index) const {
      return first + index * pitch;
    }

    std::byte* first;
    std::uint64_t pitch;
    std::uint64_t layer;
    const unsigned* list;  ///< Null for the rows in order.
  };

  Side from;
  Side to;
  std::uint64_t width;
  unsigned count;
  unsigned layers;
};
/// The short gather kernel, on up to six sets of rows in one launch.
void launch_rows(std::span<const Rows> sets, cudaStream_t stream);
/// A kernel with a block of threads for each of some `Block`s, which hold addresses.
void launch_blocks(const Block* blocks, std::size_t count, cudaStream_t stream);

/// Blocks of a KV cache that change from tokens first on the GPU to heads first on the host.
struct CacheSwap {
  static constexpr unsigned kTensors = 64;
  static constexpr unsigned kBlocks = 256;
  static constexpr unsigned kTokens = 16;
  static constexpr unsigned kHeads = 8;
  static constexpr unsigned kHeadBytes = 256;
  static constexpr std::uint64_t kTensorBytes = 16 << 20;

  const void* from;
  void* to;
  const unsigned* lists;  ///< The source's blocks, then the destination's.
  bool is_upload;
};
void launch_cache_swap(const CacheSwap& swap, cudaStream_t stream);

/// `table` has `count` sources, then as many targets, then as many sizes.
void launch_cub(void* scratch, std::size_t scratch_bytes, void* table, std::size_t count,
                cudaStream_t stream);

}  // namespace copyplan::bench

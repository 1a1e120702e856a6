#include <algorithm>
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

// With `Sets` of 1, the fields are constants, as in a kernel that is written for one job.
template <unsigned Sets>
struct RowSets {
  Rows sets[Sets];
};

template <class Word, unsigned Sets>
__global__ void copy_rows(const __grid_constant__ RowSets<Sets> all) {
  const Rows& rows = all.sets[Sets > 1 ? blockIdx.y : 0];
  const unsigned words = rows.width / sizeof(Word);
  const unsigned total = rows.layers * rows.count * words;
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < total; i += gridDim.x * blockDim.x) {
    const unsigned layer = rows.layers == 1 ? 0 : i / words / rows.count;
    const unsigned row = i / words - layer * rows.count;
    const auto word_of = [&](const Rows::Side& side) {
      std::byte* const first = side.row(side.list ? side.list[row] : row) + layer * side.layer;
      return reinterpret_cast<Word*>(first) + i % words;
    };
    *word_of(rows.to) = *word_of(rows.from);
  }
}

template <unsigned Sets>
void start_rows(std::span<const Rows> sets, cudaStream_t stream) {
  constexpr std::uint64_t kMostBlocks = 132 * 8;
  RowSets<Sets> all{};
  std::uint64_t bits = 0;
  std::uint64_t bytes = 0;
  for (std::size_t i = 0; i < sets.size(); ++i) {
    all.sets[i] = sets[i];
    for (const Rows::Side& side : {sets[i].from, sets[i].to}) {
      bits |= reinterpret_cast<std::uint64_t>(side.first) | side.pitch | side.layer | sets[i].width;
    }
    bytes = std::max(bytes, sets[i].width * sets[i].count * sets[i].layers);
  }
  const bool is_wide = bits % 16 == 0;
  const dim3 grid(std::min(bytes / (is_wide ? 16 : 8) / 256 + 1, kMostBlocks), sets.size());
  (is_wide ? copy_rows<uint4, Sets> : copy_rows<uint2, Sets>)<<<grid, 256, 0, stream>>>(all);
}

__global__ void copy_blocks(const Block* blocks) {
  const Block block = blocks[blockIdx.x];
  const auto* const from = reinterpret_cast<const std::uint8_t*>(block.from);
  auto* const to = reinterpret_cast<std::uint8_t*>(block.to);
  const unsigned bytes = block.bytes;
  const unsigned head =
      (block.from - block.to) % 16 != 0 ? bytes : min(bytes, unsigned(-block.to % 16));
  const unsigned body = (bytes - head) / 16 * 16;
  for (unsigned i = head + 16 * threadIdx.x; i < head + body; i += 16 * blockDim.x) {
    *reinterpret_cast<uint4*>(to + i) = *reinterpret_cast<const uint4*>(from + i);
  }
  for (unsigned i = threadIdx.x; i < bytes - body; i += blockDim.x) {
    const unsigned at = i < head ? i : i + body;
    to[at] = from[at];
  }
}

// Neighbouring threads take neighbouring words of the host's memory.
__global__ void swap_cache(CacheSwap swap) {
  constexpr unsigned kHeadWords = CacheSwap::kHeadBytes / sizeof(uint4);
  constexpr unsigned kWords = kHeadWords * CacheSwap::kHeads * CacheSwap::kTokens;
  const std::size_t tensor = blockIdx.y * CacheSwap::kTensorBytes / sizeof(uint4);
  const uint4* const from =
      static_cast<const uint4*>(swap.from) + tensor + swap.lists[blockIdx.x] * kWords;
  uint4* const to =
      static_cast<uint4*>(swap.to) + tensor + swap.lists[gridDim.x + blockIdx.x] * kWords;
  for (unsigned on_host = threadIdx.x; on_host < kWords; on_host += blockDim.x) {
    const unsigned token = on_host / kHeadWords % CacheSwap::kTokens;
    const unsigned head = on_host / kHeadWords / CacheSwap::kTokens;
    const unsigned on_gpu = (token * CacheSwap::kHeads + head) * kHeadWords + on_host % kHeadWords;
    to[swap.is_upload ? on_gpu : on_host] = from[swap.is_upload ? on_host : on_gpu];
  }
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

void launch_rows(std::span<const Rows> sets, cudaStream_t stream) {
  sets.size() == 1 ? start_rows<1>(sets, stream) : start_rows<6>(sets, stream);
  must(cudaGetLastError());
}

void launch_blocks(const Block* blocks, std::size_t count, cudaStream_t stream) {
  copy_blocks<<<count, 256, 0, stream>>>(blocks);
  must(cudaGetLastError());
}

void launch_cache_swap(const CacheSwap& swap, cudaStream_t stream) {
  swap_cache<<<dim3(CacheSwap::kBlocks, CacheSwap::kTensors), 256, 0, stream>>>(swap);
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

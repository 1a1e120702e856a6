#include <algorithm>

#include "runtime/kernels.hpp"

namespace copyplan::bench {
namespace {

constexpr unsigned kThreads = 256;
constexpr unsigned kWarp = 32;

unsigned blocks_for(Index threads) {
  constexpr Index kMostBlocks = 132 * 8;
  return static_cast<unsigned>(std::min((threads + kThreads - 1) / kThreads, kMostBlocks));
}

__device__ Index thread_index() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ Index thread_count() { return Index{gridDim.x} * blockDim.x; }

__global__ void gather(const uint4* from, uint4* to, const unsigned* from_rows,
                       const unsigned* to_rows, unsigned count, unsigned words) {
  for (Index i = thread_index(); i < Index{count} * words; i += thread_count()) {
    const Index row = i / words;
    const Index word = i % words;
    to[Index{to_rows[row]} * words + word] = from[Index{from_rows[row]} * words + word];
  }
}

// A block takes a piece.
__global__ void copy_pieces(const unsigned* from, unsigned* to, const Range* pieces,
                            unsigned count) {
  for (unsigned i = blockIdx.x; i < count; i += gridDim.x) {
    const Range piece = pieces[i];
    for (Index word = piece.begin + threadIdx.x; word < piece.end; word += blockDim.x)
      to[word] = from[word];
  }
}

// A block takes a row.
__global__ void add_up(Ring ring, Index first, unsigned width, unsigned* sum) {
  const unsigned* const row = ring.data + (first + blockIdx.x) % ring.rows * ring.pitch_words;
  unsigned own = 0;
  for (unsigned i = threadIdx.x; i < width / 4; i += blockDim.x) {
    const uint4 words = reinterpret_cast<const uint4*>(row)[i];
    own += words.x + words.y + words.z + words.w;
  }
  for (unsigned step = kWarp / 2; step > 0; step /= 2) own += __shfl_down_sync(~0U, own, step);
  if (threadIdx.x % kWarp == 0) atomicAdd(sum, own);
}

__global__ void spin(long long cycles) {
  const long long start = clock64();
  while (clock64() - start < cycles) {
  }
}

}  // namespace

void launch_gather(const void* from, void* to, const unsigned* from_rows, const unsigned* to_rows,
                   unsigned count, unsigned row_bytes, cudaStream_t stream) {
  const unsigned words = row_bytes / sizeof(uint4);
  gather<<<blocks_for(Index{count} * words), kThreads, 0, stream>>>(
      static_cast<const uint4*>(from), static_cast<uint4*>(to), from_rows, to_rows, count, words);
}

void launch_pieces(const unsigned* from, unsigned* to, const Range* pieces, unsigned count,
                   cudaStream_t stream) {
  copy_pieces<<<blocks_for(Index{count} * kThreads), kThreads, 0, stream>>>(from, to, pieces,
                                                                            count);
}

void launch_sum(Ring ring, Range rows, unsigned width, unsigned* sum, cudaStream_t stream) {
  add_up<<<static_cast<unsigned>(rows.size()), kThreads, 0, stream>>>(ring, rows.begin, width, sum);
}

void launch_spin(long long cycles, cudaStream_t stream) { spin<<<1, 1, 0, stream>>>(cycles); }

}  // namespace copyplan::bench

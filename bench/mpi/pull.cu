#include "pull.hpp"

namespace copyplan::bench {
namespace {

__global__ void pull(RowBlocks blocks, unsigned rows_each, unsigned first_word, unsigned words,
                     uint4* columns) {
  const unsigned rank = blockIdx.y;
  const uint4* const from = static_cast<const uint4*>(blocks.of_rank[rank]) + first_word;
  uint4* const to = columns + size_t{rank} * rows_each * words;
  const unsigned step = gridDim.x * blockDim.x;
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < rows_each * words; i += step) {
    to[i] = from[size_t{i / words} * words * gridDim.y + i % words];
  }
}

}  // namespace

void pull_columns(const RowBlocks& blocks, unsigned rows_each, unsigned ranks, unsigned first_word,
                  unsigned words, void* columns, cudaStream_t stream) {
  pull<<<dim3(1056 / ranks, ranks), 256, 0, stream>>>(blocks, rows_each, first_word, words,
                                                      static_cast<uint4*>(columns));
}

}  // namespace copyplan::bench

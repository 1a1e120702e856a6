#pragma once

#include <cuda_runtime_api.h>

namespace copyplan::bench {

/// Every rank's rows of a square matrix, as this rank's GPU addresses them.
struct RowBlocks {
  static constexpr int kMostRanks = 16;

  const void* of_rank[kMostRanks];  // NOLINT(*-avoid-c-arrays): a kernel indexes it.
};

/// Copies a block of columns, by one kernel. Rows and blocks are measured in words of 16 bytes.
void pull_columns(const RowBlocks& blocks, unsigned rows_each, unsigned ranks, unsigned first_word,
                  unsigned words, void* columns, cudaStream_t stream);

}  // namespace copyplan::bench

#pragma once

#include "../cuda/kernels.hpp"

// The kernels that a specialist would write in place of an array. They check nothing.

namespace copyplan::bench {

/// Row `from_rows[i]` goes to row `to_rows[i]`. A row is a multiple of 16 bytes.
void launch_gather(const void* from, void* to, const unsigned* from_rows, const unsigned* to_rows,
                   unsigned count, unsigned row_bytes, cudaStream_t stream);
/// Copies the words of each piece to the same place in `to`.
void launch_pieces(const unsigned* from, unsigned* to, const Range* pieces, unsigned count,
                   cudaStream_t stream);

/// Rows of words. In a ring buffer, row `rows` is row 0 again.
struct Ring {
  const unsigned* data;
  Index pitch_words;
  Index rows;
};
/// Adds the words of some rows to `sum`. `width` is a multiple of 4.
void launch_sum(Ring ring, Range rows, unsigned width, unsigned* sum, cudaStream_t stream);
/// Keeps one thread busy.
void launch_spin(long long cycles, cudaStream_t stream);

}  // namespace copyplan::bench

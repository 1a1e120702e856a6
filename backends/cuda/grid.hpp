#pragma once

#include <algorithm>

#include "cuda/kernels/launch.hpp"
#include "cuda/kernels/permute.hpp"
#include "cuda/mechanism.hpp"

namespace copyplan::cuda {

/// A launch of up to this many turns, or 1 MiB, is over before it has held anything up for long.
inline constexpr unsigned kShortTurns = 512;

struct Grid {
  unsigned blocks = 0;
  unsigned threads = kFewThreads;
};

/// The blocks for a launch on a route. `most_blocks`, of `kFewThreads`, is our share of the GPU.
///
/// A matrix product needs each of its multiprocessors whole, and a few can fill the host link. So a
/// long copy over the link takes a few large blocks. With more reads in flight than the link needs,
/// other streams' launches would also queue up behind them.
inline Grid grid_for(const Launch& launch, Route route, bool is_streamed, unsigned most_blocks) {
  const auto divide = [](unsigned a, unsigned b) { return (a + b - 1) / b; };
  const Job& job = launch.parameters.job();
  const bool crosses_link = route != Route::device && route != Route::peer;
  if (job.kind == Job::Kind::tiles) {
    const unsigned word = launch.is_packed ? sizeof(PackedWord) : launch.element_bytes;
    const unsigned resident = divide(most_blocks * resident_tiles(word), 4);
    return {std::min(job.units, crosses_link ? divide(resident, 8) : resident)};
  }
  const unsigned turns = launch.parameters.turns;
  const unsigned wanted = divide(turns, kFewThreads / kWarp);
  if (!crosses_link) return {std::min(wanted, most_blocks)};
  const bool is_download = route == Route::download;
  // A slot of the ring is short too, and is read from the CPU's caches, which takes longer.
  if (turns <= kShortTurns || (is_streamed && !is_download)) {
    return {std::min(wanted, divide(most_blocks, is_download ? 16 : 4))};
  }
  // By `Pace`. On an H100 with the default share, these give 3, 6 and 24 blocks, and 4, 6 and 8.
  constexpr std::array kUploadDivisors{176U, 88U, 22U};
  constexpr std::array kDownloadDivisors{132U, 88U, 66U};
  const auto pace = static_cast<std::size_t>(launch.pace);
  const unsigned divisor = is_download ? kDownloadDivisors[pace] : kUploadDivisors[pace];
  return {std::min(divide(turns, kManyThreads / kWarp), divide(most_blocks, divisor)),
          kManyThreads};
}

}  // namespace copyplan::cuda

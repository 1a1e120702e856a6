#pragma once

// Runs the CUDA backend's launches on the CPU, thread by thread.

#include <vector>

#include "cuda/kernels/claim.hpp"
#include "cuda/kernels/copy.hpp"
#include "cuda/kernels/permute.hpp"

namespace copyplan::testing {

inline void run_copy_kernel(const cuda::Launch& launch, unsigned warps) {
  for (unsigned warp = warps; warp-- > 0;) {
    for (unsigned lane = 0; lane < cuda::kWarp; ++lane) {
      copy_share(launch.parameters, warp, warps, lane);
    }
  }
}

/// The positions come in an order that is neither rising nor falling.
inline void run_claim_kernel(const cuda::Launch& launch) {
  const std::uint32_t count = launch.claimed_positions;
  for (std::uint32_t position = 1; position < count; position += 2) {
    claim(launch.parameters.job(), position);
  }
  for (std::uint32_t half = (count + 1) / 2; half-- > 0;) claim(launch.parameters.job(), 2 * half);
}

inline void run_permute_kernel(const cuda::Launch& launch) {
  cuda::with_tile_types(launch.element_bytes, launch.is_packed, [&](auto element, auto word) {
    const cuda::Job& job = launch.parameters.job();
    std::vector<std::byte> shared(cuda::kSharedBytes);
    std::vector<cuda::TileThread<decltype(element), decltype(word)>> threads;
    threads.reserve(cuda::kTileThreads);
    for (unsigned i = 0; i < cuda::kTileThreads; ++i) threads.emplace_back(job, i).plan_writes();
    for (std::uint32_t unit = job.units; unit-- > 0;) {
      for (auto& thread : threads) {
        thread.read(unit);
        thread.put(shared.data());
      }
      for (auto& thread : threads) thread.write(shared.data());
    }
  });
}

}  // namespace copyplan::testing

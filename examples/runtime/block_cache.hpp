#pragma once

#include <algorithm>
#include <numeric>
#include <random>

#include "machine.hpp"

namespace examples {

inline constexpr Index kBlockBytes = 4096;

/// Pairs `count` random blocks of one pool with as many of another.
inline std::vector<BlockPair> some_pairs(Index count, Index pool_blocks, std::mt19937_64& random) {
  std::array<std::vector<Index>, 2> blocks;
  for (std::vector<Index>& pool : blocks) {
    pool.resize(pool_blocks);
    std::iota(pool.begin(), pool.end(), 0);
    std::ranges::shuffle(pool, random);
  }
  std::vector<BlockPair> pairs;
  for (Index i = 0; i < count; ++i) pairs.push_back({blocks[0][i], blocks[1][i]});
  return pairs;
}

/// However many blocks there are, this is one submission.
inline void swap_blocks(Backend& backend, const Buffer<unsigned>& from, Buffer<unsigned>& to,
                        std::span<const BlockPair> pairs, Stream stream) {
  const std::vector<Block> blocks = blocks_of(pairs, kBlockBytes);
  backend.submit({from.storage(), to.storage(), blocks}, stream);
}

}  // namespace examples

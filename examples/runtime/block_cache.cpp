// A paged cache swaps scattered blocks out to pinned memory, and back in at other places.

#include "block_cache.hpp"

using namespace examples;

int main() {
  constexpr Index kBlocks = 512;
  constexpr Index kWords = kBlockBytes / sizeof(unsigned);
  const Machine machine;
  const Runtime runtime(machine.backend());
  const OwnedStream stream(machine.backend(), gpu(0));
  std::vector<unsigned> start(kBlocks * kWords);
  std::iota(start.begin(), start.end(), 0);
  auto cache = Buffer<unsigned>::from(runtime, gpu(0), start);
  Buffer<unsigned> swap_space(runtime, host(), start.size());

  std::mt19937_64 random(1);
  const std::vector<BlockPair> out = some_pairs(100, kBlocks, random);
  std::vector<BlockPair> in = some_pairs(100, kBlocks, random);
  std::vector<unsigned> expected = start;
  for (std::size_t i = 0; i < in.size(); ++i) {
    in[i].from = out[i].to;
    std::copy_n(&start[out[i].from * kWords], kWords, &expected[in[i].to * kWords]);
  }
  swap_blocks(machine.backend(), cache, swap_space, out, stream);
  swap_blocks(machine.backend(), swap_space, cache, in, stream);
  machine.backend().synchronize(stream);
  return machine.report(cache.to_vector() == expected);
}

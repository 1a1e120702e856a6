#pragma once

#include "machine.hpp"

namespace examples {

/// The inside of a grid, cut into eight tiles.
inline std::vector<Box> tiles_of(const Box& whole) {
  Box inside = whole;
  for (std::size_t axis = 0; axis < whole.rank(); ++axis) inside[axis] = {1, whole[axis].end - 1};
  std::vector<Box> tiles{inside};
  for (std::size_t cut = 0; cut < 3; ++cut) {
    for (std::size_t i = 0; i < 1U << cut; ++i) {
      tiles.push_back(tiles[i]);
      const std::size_t axis = cut % whole.rank();
      const Index middle = tiles[i][axis].begin + tiles[i][axis].size() / 2;
      tiles[i][axis].end = middle;
      tiles.back()[axis].begin = middle;
    }
  }
  return tiles;
}

/// One Jacobi sweep, with tile i in memory i. No line of it copies a halo.
template <std::size_t Rank>
void sweep(const Machine& machine, Stream stream, const std::vector<Box>& tiles,
           const Array<float, Rank>& grid, Array<float, Rank>& next) {
  std::vector<Intent<const float, Rank>> reads;
  std::vector<Intent<float, Rank>> writes;
  for (std::uint32_t i = 0; i < tiles.size(); ++i) {
    reads.push_back(grid.reading(gpu(i), tiles[i].grown(1)));
    writes.push_back(next.overwriting(gpu(i), tiles[i]));
  }
  const auto [in, out] = access(stream, reads, writes);
  for (std::size_t i = 0; i < tiles.size(); ++i) {
    machine.launch(stream, tiles[i], Relax<Rank>{in[i].view(), out[i].view()});
  }
}

}  // namespace examples

// Jacobi sweeps on a torus, in four tiles on four memories. No line of it copies a ghost cell.

#include "machine.hpp"

using namespace examples;

namespace {

constexpr Index kRows = 60;
constexpr Index kColumns = 90;

std::vector<float> relaxed_on_the_host(const std::vector<float>& grid) {
  const auto at = [&](Index row, Index column) {
    return grid[row % kRows * kColumns + column % kColumns];
  };
  std::vector<float> next;
  for (Index i = kRows; i < 2 * kRows; ++i) {
    for (Index j = kColumns; j < 2 * kColumns; ++j)
      next.push_back((at(i - 1, j) + at(i + 1, j) + at(i, j - 1) + at(i, j + 1)) / 4);
  }
  return next;
}

}  // namespace

int main() {
  const Machine machine;
  const Runtime runtime(machine.backend());
  const OwnedStream stream(machine.backend(), gpu(0));
  std::vector<float> data(kRows * kColumns);
  for (std::size_t i = 0; i < data.size(); ++i) data[i] = static_cast<float>(i * i % 97);
  std::vector<float> expected = data;

  Array<float, 2> grid(runtime, data.data(), {kRows, kColumns}, {.periodic = {true, true}});
  Array<float, 2> next(runtime, {kRows, kColumns}, {.periodic = {true, true}});
  const std::array<Box, 4> tiles{Box{{0, 30}, {0, 45}}, Box{{0, 30}, {45, 90}},
                                 Box{{30, 60}, {0, 45}}, Box{{30, 60}, {45, 90}}};
  for (int step = 0; step < 6; ++step) {
    for (std::uint32_t i = 0; i < tiles.size(); ++i) {
      const auto [in, out] = access(stream, grid.reading(gpu(i), Halo(tiles[i], 1)),
                                    next.overwriting(gpu(i), tiles[i]));
      machine.launch(stream, tiles[i], Relax<2>{in.view(), out.view()});
    }
    std::swap(grid, next);
    expected = relaxed_on_the_host(expected);
  }
  grid.flush();
  const bool is_compact = runtime.used_bytes(gpu(0)) == 2 * sizeof(float) * 32 * 47;
  return machine.report(data == expected && is_compact);
}

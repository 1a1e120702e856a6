// Jacobi sweeps in 2D and 3D over eight memories.

#include "stencil.hpp"

using namespace examples;

template <std::size_t Rank>
bool relaxes(const Machine& machine, const std::array<Index, Rank>& extents) {
  const Shape shape(extents, sizeof(float));
  std::vector<float> start(shape.whole().size());
  for (std::size_t i = 0; i < start.size(); ++i) start[i] = static_cast<float>(i * i % 97);
  std::array<std::vector<float>, 4> data{start, start, start, start};

  const Runtime runtime(machine.backend());
  const OwnedStream stream(machine.backend(), gpu(0));
  Array<float, Rank> grid(runtime, data[0].data(), extents);
  Array<float, Rank> next(runtime, data[1].data(), extents);
  Array<float, Rank> cpu_grid(runtime, data[2].data(), extents);
  Array<float, Rank> cpu_next(runtime, data[3].data(), extents);
  const std::vector<Box> tiles = tiles_of(shape.whole());
  for (int step = 0; step < 6; ++step) {
    sweep(machine, stream, tiles, grid, next);
    std::swap(grid, next);

    const auto in = cpu_grid.read(host(), shape.whole());
    const auto out = cpu_next.write(host(), shape.whole());
    for (const Box& tile : tiles) loop(tile, Relax<Rank>{in.view(), out.view()});
    std::swap(cpu_grid, cpu_next);
  }
  grid.flush();
  return data[0] == data[2] && data[0] != start;
}

int main() {
  const Machine machine;
  return machine.report(relaxes<2>(machine, {67, 130}) && relaxes<3>(machine, {20, 17, 33}));
}

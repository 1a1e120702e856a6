// Deals a row-major matrix out to a grid of processes, as ScaLAPACK stores it, and checks every
// element.

#include <copyplan/backends/host.hpp>
#include <numeric>

#include "embedding/expect.hpp"
#include "pieces.hpp"

using namespace copyplan;

namespace {

constexpr Index kRows = 23;
constexpr Index kColumns = 17;

// ScaLAPACK's INDXL2G, counting from 0.
Index global_index(Index local, const BlockCycle& cycle, Index process) {
  const Index turn = (process + cycle.processes - cycle.first) % cycle.processes;
  return (local / cycle.block * cycle.processes + turn) * cycle.block + local % cycle.block;
}

}  // namespace

int main() {
  const Shape shape({kRows, kColumns}, sizeof(Index));
  std::vector<Index> matrix(kRows * kColumns);
  std::iota(matrix.begin(), matrix.end(), Index{0});
  PiecedArray array{Directory(shape)};
  array.directory.add_replica({.valid = shape.whole()});
  array.placements.push_back({{host(), matrix.data(), shape.bytes()}, Layout(shape)});

  const BlockCyclic distribution{.rows = {.block = 4, .processes = 2},
                                 .columns = {.block = 3, .processes = 3, .first = 1}};
  HostBackend backend;
  std::vector<std::vector<Index>> allocations;
  Index checked = 0;
  for (Index p = 0; p < 2; ++p) {
    for (Index q = 0; q < 3; ++q) {
      const LocalArray local = block_cyclic(shape, distribution, p, q);
      std::vector<Index>& packed = allocations.emplace_back(local.layout.bytes() / sizeof(Index));
      array.read(backend, array.add(local, packed.data()));

      const Index local_rows = local.layout.window()[0].size();
      for (Index at = 0; at < packed.size(); ++at) {
        const Index row = global_index(at % local_rows, distribution.rows, p);
        const Index column = global_index(at / local_rows, distribution.columns, q);
        expect(packed[at] == row * kColumns + column, "each element is where ScaLAPACK looks");
      }
      checked += packed.size();
    }
  }
  expect(checked == matrix.size(), "each element is in one process");
}

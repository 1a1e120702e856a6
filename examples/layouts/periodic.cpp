// Fills the ghost cells of tiles on a torus, and checks every cell.

#include <copyplan/backends/host.hpp>

#include "embedding/expect.hpp"
#include "pieces.hpp"

using namespace copyplan;

namespace {

constexpr Index kRows = 6;
constexpr Index kColumns = 8;

struct Tile {
  Box interior;
  std::vector<Index> cells;
  ReplicaId replica;
};

// Calls `see(cell, row, column, is_ghost)` with each cell's place on the torus.
void for_each_cell(Tile& tile, Index width, const auto& see) {
  const Index rows = tile.interior[0].size() + 2 * width;
  const Index columns = tile.interior[1].size() + 2 * width;
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) {
      const Index row = (tile.interior[0].begin + i + width * (kRows - 1)) % kRows;
      const Index column = (tile.interior[1].begin + j + width * (kColumns - 1)) % kColumns;
      const bool is_ghost = i < width || j < width || i >= rows - width || j >= columns - width;
      see(tile.cells[i * columns + j], row, column, is_ghost);
    }
  }
}

void exchange_ghosts(Index tile_rows, Index tile_columns, Index width) {
  const Shape shape({kRows, kColumns}, sizeof(Index));
  PiecedArray array{Directory(shape)};
  std::vector<Tile> tiles;
  std::vector<Request> all_reads;
  for (Index row = 0; row < kRows; row += tile_rows) {
    for (Index column = 0; column < kColumns; column += tile_columns) {
      const Box interior{{row, row + tile_rows}, {column, column + tile_columns}};
      const LocalArray local = periodic_tile(shape, interior, {{width, width}, {width, width}});
      std::vector<Index> cells(local.layout.bytes() / sizeof(Index));
      const std::vector<Request> reads = array.add(local, cells.data());
      all_reads.insert(all_reads.end(), reads.begin(), reads.end());
      tiles.push_back({interior, std::move(cells), reads.front().replica});
    }
  }

  HostBackend backend;
  for (Index time = 1; time <= 2; ++time) {
    const auto value_at = [&](Index row, Index column) { return 100 * time + 10 * row + column; };
    for (Tile& tile : tiles) {
      array.directory.overwrite(tile.replica, tile.interior);
      for_each_cell(tile, width, [&](Index& cell, Index row, Index column, bool is_ghost) {
        if (!is_ghost) cell = value_at(row, column);
      });
    }
    array.read(backend, all_reads);
    for (Tile& tile : tiles) {
      for_each_cell(tile, width, [&](Index cell, Index row, Index column, bool /*is_ghost*/) {
        expect(cell == value_at(row, column), "each cell has the value of its place on the torus");
      });
    }
  }
}

}  // namespace

int main() {
  exchange_ghosts(3, 4, 1);
  exchange_ghosts(2, 2, 3);             // The ghosts are wider than a tile.
  exchange_ghosts(kRows, kColumns, 2);  // One tile wraps onto itself,
  exchange_ghosts(kRows, kColumns, 9);  // and does so more than once.
}

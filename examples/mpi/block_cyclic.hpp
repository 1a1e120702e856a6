#pragma once

#include <array>

#include "copyplan/backends/mpi.hpp"
#include "copyplan/planner.hpp"
#include "copyplan/planner/local_array.hpp"

namespace copyplan::examples {

/// The ranks as a grid, numbered along its rows as BLACS does.
struct ProcessGrid {
  explicit ProcessGrid(int ranks) {
    std::array<int, 2> sides{};
    MPI_Dims_create(ranks, 2, sides.data());
    rows = static_cast<Index>(sides[0]);
    columns = static_cast<Index>(sides[1]);
  }

  [[nodiscard]] BlockCyclic blocks(Index side) const { return {{side, rows}, {side, columns}}; }
  /// One block for each rank.
  [[nodiscard]] BlockCyclic tiles(const Shape& matrix) const {
    return {{(matrix.whole()[0].size() + rows - 1) / rows, rows},
            {(matrix.whole()[1].size() + columns - 1) / columns, columns}};
  }
  [[nodiscard]] LocalArray part_of(const Shape& matrix, const BlockCyclic& dealt, int rank) const {
    const auto number = static_cast<Index>(rank);
    return block_cyclic(matrix, dealt, number / columns, number % columns);
  }

  Index rows = 1;
  Index columns = 1;
};

/// What ScaLAPACK's `pdgemr2d` does: takes a matrix from one distribution to another. `source` and
/// `target` are this rank's local arrays, in host memory.
inline MpiExchange prepare_redistribution(MpiBackend& mpi, const Shape& matrix,
                                          const BlockCyclic& from, double* source,
                                          const BlockCyclic& to, double* target) {
  const ProcessGrid grid(mpi.ranks());
  Directory directory(matrix);
  std::vector<MpiPlacement> placements;
  std::vector<Request> my_reads;
  const auto add = [&](const LocalPiece& piece, int rank, double* array, bool is_held) {
    Replica replica = piece.replica(host(static_cast<std::uint32_t>(rank)));
    if (is_held) replica.valid = replica.window;
    MpiPlacement& placement = placements.emplace_back(MpiPlacement{rank, piece.layout});
    if (rank == mpi.rank()) {
      auto* const bytes = reinterpret_cast<std::byte*>(array);
      placement.storage = {host(), bytes + piece.offset, piece.bytes()};
    }
    return directory.add_replica(replica);
  };
  for (int rank = 0; rank < mpi.ranks(); ++rank) {
    for (const LocalPiece& piece : grid.part_of(matrix, from, rank).pieces) {
      add(piece, rank, source, true);
    }
    for (const LocalPiece& piece : grid.part_of(matrix, to, rank).pieces) {
      const ReplicaId id = add(piece, rank, target, false);
      if (rank == mpi.rank()) my_reads.push_back({id, piece.layout.window()});
    }
  }
  const Schedule schedule = Planner().plan_together(directory, my_reads);
  return mpi.prepare_own_reads(std::array{MpiArray{schedule, placements}});
}

/// A local array in which every element tells its place in the matrix.
inline std::vector<double> numbered(const LocalArray& array) {
  std::vector<double> elements(array.layout.bytes() / sizeof(double));
  for (const auto& [layout, offset] : array.pieces) {
    const Range rows = layout.window()[0];
    const Range columns = layout.window()[1];
    for (Index column = columns.begin; column < columns.end; ++column) {
      const Index first = (offset + layout.offset({rows, {column, column + 1}})) / sizeof(double);
      for (Index row = rows.begin; row < rows.end; ++row) {
        elements[first + row - rows.begin] = static_cast<double>(row << 24 | column);
      }
    }
  }
  return elements;
}

}  // namespace copyplan::examples

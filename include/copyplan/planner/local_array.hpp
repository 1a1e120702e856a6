#pragma once

#include <vector>

#include "copyplan/planner/request.hpp"

namespace copyplan {

/// A window of the array that is stored inside a larger allocation, with that allocation's strides.
/// Each piece is a replica of its own.
struct LocalPiece {
  Layout layout;
  Index offset = 0;  ///< Bytes from the start of the allocation to the piece's first element.

  /// From its first element to the end of its last. Other pieces may lie in between.
  [[nodiscard]] Index bytes() const { return layout.reach(layout.window()); }
  /// A replica that holds nothing yet.
  [[nodiscard]] Replica replica(Memory memory) const;
};

/// One allocation that stores several windows of an array. No two pieces share a byte.
struct LocalArray {
  /// The allocation as kernels see it, with indices from 0. It takes `layout.bytes()`.
  Layout layout;
  std::vector<LocalPiece> pieces;
};

/// The ghost cells before and after a tile, along one axis.
struct Ghosts {
  Index before = 0;
  Index after = 0;
  /// If not, cells beyond the array's ends have room in the allocation, but are in no piece.
  bool is_periodic = true;
};

/// A tile with ghost cells that wrap around the array's ends, as often as their width takes. There
/// is one `Ghosts` for each axis. The allocation is dense and row-major unless it has `strides`.
///
/// The first piece is the tile with the ghost cells that do not wrap.
LocalArray periodic_tile(const Shape& shape, const Box& tile, const std::vector<Ghosts>& ghosts,
                         const Strides& strides = {});

/// How one axis of a matrix is dealt out: in blocks, to one process after another.
struct BlockCycle {
  Index block = 1;      ///< ScaLAPACK's MB or NB.
  Index processes = 1;  ///< NPROW or NPCOL.
  Index first = 0;      ///< The process with the first block: RSRC or CSRC.
};

struct BlockCyclic {
  BlockCycle rows;
  BlockCycle columns;
};

/// The blocks of a `{rows, columns}` matrix that one process has, packed in column-major order as
/// ScaLAPACK stores them. `leading` is its LLD, by default the number of local rows.
///
/// Along an axis with one process, all blocks form one piece.
LocalArray block_cyclic(const Shape& shape, const BlockCyclic& distribution, Index process_row,
                        Index process_column, Index leading = 0);

}  // namespace copyplan

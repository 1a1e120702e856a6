#include "copyplan/planner/local_array.hpp"

#include "common/checks.hpp"

namespace copyplan {
namespace {

// Indices of the array that follow each other along one axis of the allocation.
struct Stretch {
  Range global;
  Index local = 0;  // Where it begins in the allocation.
};
using Stretches = std::vector<Stretch>;

void check_piece_count(Index count) {
  if (count <= kMaxReplicas) return;
  detail::fail(ErrorCode::too_large, "the allocation would have more than ", kMaxReplicas,
               " pieces, which is the most replicas that an array can have");
}

// A piece for each choice of one stretch along every axis.
LocalArray combine(const Shape& shape, const Layout& layout, std::span<const Stretches> axes) {
  Index count = 1;
  for (const Stretches& stretches : axes) {
    count *= stretches.size();
    check_piece_count(count);
  }
  LocalArray local{layout, {}};
  for (Index number = 0; number < count; ++number) {
    Box window;
    Index offset = 0;
    Index digits = number;
    for (std::size_t axis = axes.size(); axis-- > 0;) {
      const Stretch& stretch = axes[axis][digits % axes[axis].size()];
      digits /= axes[axis].size();
      window[axis] = stretch.global;
      offset += stretch.local * layout.stride(axis);
    }
    local.pieces.push_back({Layout::with_strides(shape, window, layout.strides()), offset});
  }
  return local;
}

// The stretch that has the tile comes first.
Stretches wrapped_stretches(Index extent, Range tile, const Ghosts& ghosts) {
  const Index before = std::min(ghosts.before, tile.begin);
  const Index after = std::min(ghosts.after, extent - tile.end);
  Stretches stretches{{{tile.begin - before, tile.end + after}, ghosts.before - before}};
  if (!ghosts.is_periodic) return stretches;

  check_piece_count(ghosts.before / extent + ghosts.after / extent);
  for (Index left = ghosts.before - before; left > 0;) {
    const Index size = std::min(left, extent);
    left -= size;
    stretches.push_back({{extent - size, extent}, left});
  }
  const Index local_end = ghosts.before + tile.size() + ghosts.after;
  for (Index left = ghosts.after - after; left > 0;) {
    const Index size = std::min(left, extent);
    stretches.push_back({{0, size}, local_end - left});
    left -= size;
  }
  return stretches;
}

Stretches dealt_stretches(Index extent, const BlockCycle& cycle, Index process, const char* axis) {
  if (cycle.block == 0) detail::invalid("a block has at least one ", axis);
  if (const Index last = std::max(process, cycle.first); last >= cycle.processes) {
    detail::invalid("there is no process ", axis, ' ', last, " among ", cycle.processes);
  }
  if (extent == 0) return {};
  if (cycle.processes == 1) return {{{0, extent}, 0}};

  const Index blocks = (extent - 1) / cycle.block + 1;
  const Index own_first = process - cycle.first + (process < cycle.first ? cycle.processes : 0);
  if (own_first >= blocks) return {};
  const Index count = (blocks - own_first - 1) / cycle.processes + 1;
  check_piece_count(count);
  Stretches stretches;
  for (Index i = 0; i < count; ++i) {
    const Index begin = (own_first + i * cycle.processes) * cycle.block;
    const Index size = std::min(cycle.block, extent - begin);
    stretches.push_back({{begin, begin + size}, i * cycle.block});
  }
  return stretches;
}

Index packed_extent(const Stretches& stretches) {
  return stretches.empty() ? 0 : stretches.back().local + stretches.back().global.size();
}

}  // namespace

Replica LocalPiece::replica(Memory memory) const {
  Replica replica = replica_with(layout);
  replica.memory = memory;
  return replica;
}

LocalArray periodic_tile(const Shape& shape, const Box& tile, const std::vector<Ghosts>& ghosts,
                         const Strides& strides) {
  if (!detail::is_inside(tile, shape.whole())) {
    detail::reject_box(tile, shape.whole(), "tile", "the array");
  }
  if (tile.empty()) detail::invalid("the tile ", tile, " is empty");
  if (ghosts.size() != shape.rank()) {
    detail::invalid("ghosts are given for ", ghosts.size(), " axes, but the array has ",
                    shape.rank());
  }
  std::vector<Index> extents;
  std::vector<Stretches> axes;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    const Ghosts& own = ghosts[axis];
    if (std::max(own.before, own.after) >= kByteLimit / 2) {
      detail::fail(ErrorCode::too_large, "the ghosts along axis ", axis, " are too wide");
    }
    extents.push_back(own.before + tile[axis].size() + own.after);
    axes.push_back(wrapped_stretches(shape.whole()[axis].end, tile[axis], own));
  }
  return combine(shape, layout_of(Shape(extents, shape.element_bytes()), {.strides = strides}),
                 axes);
}

LocalArray block_cyclic(const Shape& shape, const BlockCyclic& distribution, Index process_row,
                        Index process_column, Index leading) {
  if (shape.rank() != 2) detail::invalid("a matrix has 2 dimensions, not ", shape.rank());
  const std::array axes{
      dealt_stretches(shape.whole()[0].end, distribution.rows, process_row, "row"),
      dealt_stretches(shape.whole()[1].end, distribution.columns, process_column, "column")};
  const Index rows = packed_extent(axes[0]);
  if (leading != 0 && leading < rows) {
    detail::invalid("a leading dimension of ", leading, " is less than the ", rows, " local rows");
  }
  const Index element = shape.element_bytes();
  const Shape column({std::max({leading, rows, Index{1}})}, element);
  const Shape packed({rows, packed_extent(axes[1])}, element);
  return combine(shape, Layout::with_strides(packed, {}, {element, column.bytes()}), axes);
}

}  // namespace copyplan

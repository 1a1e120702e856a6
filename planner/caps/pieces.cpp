#include "caps/pieces.hpp"

#include <algorithm>

#include "copyplan/planner/schedule.hpp"

namespace copyplan::detail {
namespace {

Index divide_up(Index a, Index b) { return (a - 1) / b + 1; }

// The next shorter side worth trying is the shortest that needs as many tiles, or else one more.
Index shorter(Index side, Index tile) {
  const Index shortest = divide_up(side, divide_up(side, tile));
  return shortest < tile ? shortest : tile == 1 ? 0 : divide_up(side, divide_up(side, tile - 1));
}

}  // namespace

Tiling::Tiling(const Box& box, Index max_elements) {
  for (std::size_t axis = 0; axis < kMaxRank; ++axis) sides_[axis] = box[axis].size();
  tile_ = sides_;
  if (box.size() <= max_elements) return;
  count_ = kNoCap;
  fewest_possible_ = divide_up(box.size(), max_elements);
  Sides tile = sides_;
  search(box.rank() - 1, max_elements, 1, tile);
}

// The faster axes have their sides in `tile`, make `count` tiles, and leave `room` for the rest.
void Tiling::search(std::size_t axis, Index room, Index count, Sides& tile) {
  for (Index side = std::min(sides_[axis], room); side > 0; side = shorter(sides_[axis], side)) {
    const Index tiles = count * divide_up(sides_[axis], side);
    if (tiles >= count_) return;
    tile[axis] = side;
    if (axis == 0) {
      count_ = tiles;
      tile_ = tile;
      return;
    }
    search(axis - 1, room / side, tiles, tile);
    if (count_ == fewest_possible_ || fewest_possible_ > kMaxCopies || tries_left_ == 0) return;
    --tries_left_;
  }
}

void Tiling::cut(const Move& move, std::vector<Move>& out) const {
  const auto tile_at = [&](std::size_t axis, Index begin) {
    return Range{begin, std::min(begin + tile_[axis], move.box[axis].end)};
  };
  const std::size_t rank = move.box.rank();
  Move piece = move;
  for (std::size_t axis = 0; axis < rank; ++axis)
    piece.box[axis] = tile_at(axis, move.box[axis].begin);
  for (Index made = 0; made < count_; ++made) {
    out.push_back(piece);
    for (std::size_t axis = rank; axis-- > 0;) {
      const bool wraps = piece.box[axis].end == move.box[axis].end;
      piece.box[axis] = tile_at(axis, wraps ? move.box[axis].begin : piece.box[axis].end);
      if (!wraps) break;
    }
  }
}

}  // namespace copyplan::detail

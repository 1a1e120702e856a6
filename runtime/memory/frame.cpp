#include "memory/frame.hpp"

#include "common/fail.hpp"

namespace copyplan::detail::inline runtime {

Index Frame::size() const {
  Index product = 1;
  for (std::size_t axis = 0; axis < inside.rank(); ++axis) product *= extent(axis);
  return product;
}

Frame hull(const Frame& a, const Frame& b) {
  Frame both{hull(a.inside, b.inside)};
  if (!a.wraps() && !b.wraps()) return both;
  for (std::size_t axis = 0; axis < both.inside.rank(); ++axis) {
    both.ghosts.push_back({std::max(a.ghosts_of(axis).before, b.ghosts_of(axis).before),
                           std::max(a.ghosts_of(axis).after, b.ghosts_of(axis).after)});
  }
  return both;
}

bool covers(const Frame& outer, const Frame& inner) {
  for (std::size_t axis = 0; axis < inner.ghosts.size(); ++axis) {
    const Frame::Ghosts there = outer.ghosts_of(axis);
    if (there.before < inner.ghosts[axis].before || there.after < inner.ghosts[axis].after)
      return false;
  }
  return covers(outer.inside, inner.inside);
}

Frame frame_of(const Box& tile, const Halo::Widths& widths, const Shape& shape,
               const std::array<bool, kMaxRank>& periodic) {
  Frame frame{tile};
  std::array<Index, kMaxRank> extents{};
  double pieces = 1;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    const Index width = std::min(widths[axis], kByteLimit / 2);
    const Index size = shape.whole()[axis].end;
    const Index before = std::min(width, tile[axis].begin);
    const Index after = std::min(width, size - tile[axis].end);
    frame.inside[axis] = {tile[axis].begin - before, tile[axis].end + after};
    if (periodic[axis] && (before < width || after < width)) {
      frame.ghosts.resize(shape.rank());
      frame.ghosts[axis] = {width - before, width - after};
      const auto turns = [&](Index ghosts) { return (ghosts + size - 1) / size; };
      pieces *= static_cast<double>(turns(width - before) + 1 + turns(width - after));
    }
    extents[axis] = frame.extent(axis);
  }
  if (2 * pieces > kMaxReplicas)
    fail(ErrorCode::too_large, "the halo of ", tile, " wraps around the array too many times");
  static_cast<void>(Shape(std::span(extents).first(shape.rank()), shape.element_bytes()));
  return frame;
}

std::vector<Piece> pieces_of(const Frame& frame, const Box& whole) {
  std::vector<Piece> pieces{{frame.inside}};
  for (std::size_t axis = 0; axis < frame.ghosts.size(); ++axis) {
    const Index size = whole[axis].end;
    const std::size_t unturned = pieces.size();
    const auto add_layer = [&](Range range, std::int64_t turns) {
      for (std::size_t i = 0; i < unturned; ++i) {
        Piece piece = pieces[i];
        piece.window[axis] = range;
        piece.turns[axis] = turns;
        pieces.push_back(piece);
      }
    };
    const auto [before, after] = frame.ghosts[axis];
    for (Index done = 0; done < before; done += size) {
      const auto turns = static_cast<std::int64_t>(done / size) + 1;
      add_layer({size - std::min(size, before - done), size}, -turns);
    }
    for (Index done = 0; done < after; done += size) {
      const auto turns = static_cast<std::int64_t>(done / size) + 1;
      add_layer({0, std::min(size, after - done)}, turns);
    }
  }
  return pieces;
}

}  // namespace copyplan::detail::inline runtime

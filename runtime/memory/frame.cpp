#include "memory/frame.hpp"

#include <algorithm>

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
    const Frame::Overhang there = outer.ghosts_of(axis);
    if (there.before < inner.ghosts[axis].before || there.after < inner.ghosts[axis].after)
      return false;
  }
  return covers(outer.inside, inner.inside);
}

Frame frame_of(const Halo& halo, const Box& whole, const std::array<bool, kMaxRank>& periodic) {
  Frame frame{halo.tile};
  for (std::size_t axis = 0; axis < whole.rank(); ++axis) {
    const Range tile = halo.tile[axis];
    const Index width = halo.widths[axis];
    const Index before = std::min(width, tile.begin);
    const Index after = std::min(width, whole[axis].end - tile.end);
    frame.inside[axis] = {tile.begin - before, tile.end + after};
    if (periodic[axis] && (before < width || after < width)) {
      frame.ghosts.resize(whole.rank());
      frame.ghosts[axis] = {width - before, width - after};
    }
  }
  return frame;
}

std::vector<LocalPiece> pieces_of(const Frame& frame, const Shape& shape, const Strides& strides) {
  if (!frame.wraps()) return {{layout_of(shape, {.window = frame.inside, .strides = strides})}};
  std::vector<Ghosts> ghosts;
  for (const auto [before, after] : frame.ghosts) ghosts.push_back({before, after});
  return periodic_tile(shape, frame.inside, ghosts, strides).pieces;
}

}  // namespace copyplan::detail::inline runtime

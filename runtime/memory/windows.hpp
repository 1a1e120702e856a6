#pragma once

#include <optional>
#include <span>

#include "copyplan/planner/range.hpp"

// The geometry of placement: which window to give a box that no allocation covers. Sizes count
// elements.

namespace copyplan::detail::inline runtime {

/// An allocation that overlaps the box, and could be given up.
struct Neighbour {
  Box window;
  Index valid = 0;         ///< How many current elements it holds.
  bool has_grown = false;  ///< It has itself replaced a smaller one.
};

/// A window of at most `room` that replaces some of the neighbours, which come smallest first.
///
/// A first growth is exact, since a tile that gains its halo needs no more. From the second on the
/// window doubles in the direction of growth, so that all the moves together copy the array about
/// once. No window is made that would be more than three quarters empty.
/// `footprint` is the size of all the windows that the array has in this memory.
std::optional<Box> merged_window(const Box& box, std::span<const Neighbour> neighbours,
                                 const Box& whole, Index footprint, Index room);

/// A window of at most `room` for a box that has slid out of the window `left`: it reaches ahead by
/// up to the box's own extent, so that the next steps find their place made.
Box window_ahead(const Box& box, const Box& left, const Box& whole, Index room);

}  // namespace copyplan::detail::inline runtime

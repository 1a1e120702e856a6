#pragma once

#include <vector>

#include "copyplan/planner/request.hpp"
#include "copyplan/runtime/selections.hpp"

namespace copyplan::detail::inline runtime {

/// The elements that one view shows: a box of the array and, on periodic axes, ghost cells past the
/// array's edges.
struct Frame {
  /// How many ghost cells lie before index 0 of an axis, and how many after its last.
  struct Ghosts {
    Index before = 0;
    Index after = 0;
    bool operator==(const Ghosts&) const = default;
  };

  Box inside;
  std::vector<Ghosts> ghosts{};  ///< For each axis, or empty if there are none.

  [[nodiscard]] bool wraps() const { return !ghosts.empty(); }
  [[nodiscard]] Ghosts ghosts_of(std::size_t axis) const {
    return wraps() ? ghosts[axis] : Ghosts();
  }
  [[nodiscard]] Index extent(std::size_t axis) const {
    return ghosts_of(axis).before + inside[axis].size() + ghosts_of(axis).after;
  }
  [[nodiscard]] Index size() const;
  bool operator==(const Frame&) const = default;
};

Frame hull(const Frame& a, const Frame& b);
bool covers(const Frame& outer, const Frame& inner);

/// The frame of a tile with its halo. Throws if it would be too large.
Frame frame_of(const Box& tile, const Halo::Widths& widths, const Shape& shape,
               const std::array<bool, kMaxRank>& periodic);

/// A part of a frame that is one box of the array.
struct Piece {
  using Turns = std::array<std::int64_t, kMaxRank>;

  Box window;
  Turns turns{};  ///< A view shows it this many of the array's extents away from its own indices.
};

/// The first piece is `frame.inside`.
std::vector<Piece> pieces_of(const Frame& frame, const Box& whole);

}  // namespace copyplan::detail::inline runtime

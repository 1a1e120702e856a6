#pragma once

#include <vector>

#include "copyplan/planner/local_array.hpp"
#include "copyplan/runtime/selections.hpp"

namespace copyplan::detail::inline runtime {

/// The elements that one view shows: a box of the array and, on periodic axes, ghost cells past the
/// array's edges.
struct Frame {
  /// How many ghost cells lie before index 0 of an axis, and how many after its last.
  struct Overhang {
    Index before = 0;
    Index after = 0;
    bool operator==(const Overhang&) const = default;
  };

  Box inside;
  std::vector<Overhang> ghosts{};  ///< For each axis, or empty if there are none.

  [[nodiscard]] bool wraps() const { return !ghosts.empty(); }
  [[nodiscard]] Overhang ghosts_of(std::size_t axis) const {
    return wraps() ? ghosts[axis] : Overhang();
  }
  [[nodiscard]] Index extent(std::size_t axis) const {
    return ghosts_of(axis).before + inside[axis].size() + ghosts_of(axis).after;
  }
  [[nodiscard]] Index size() const;
  bool operator==(const Frame&) const = default;
};

Frame hull(const Frame& a, const Frame& b);
bool covers(const Frame& outer, const Frame& inner);

/// The halo's tile lies inside the array.
Frame frame_of(const Halo& halo, const Box& whole, const std::array<bool, kMaxRank>& periodic);

/// The replicas that a frame's storage has with these strides. The first is that of `frame.inside`.
std::vector<LocalPiece> pieces_of(const Frame& frame, const Shape& shape,
                                  const Strides& strides = {});

}  // namespace copyplan::detail::inline runtime

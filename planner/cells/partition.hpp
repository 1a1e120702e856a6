#pragma once

#include <cstdint>
#include <memory_resource>
#include <vector>

#include "copyplan/planner/box_span.hpp"

namespace copyplan::detail {

struct Plane {
  std::size_t axis = 0;
  Index at = 0;
};

/// Divides space and a list of boxes with it, again and again. A box that a plane crosses goes to
/// both sides, so the planes are chosen to cross few.
class Partition {
 public:
  /// The boxes that meet one cell of space.
  struct Part {
    std::size_t first;
    std::size_t stop;

    [[nodiscard]] std::size_t size() const { return stop - first; }
  };

  Partition(BoxSpan boxes, std::pmr::memory_resource* memory);

  [[nodiscard]] Part all() const { return {0, boxes_.size()}; }
  /// The indices of a part's boxes, until the next call of `divide`.
  [[nodiscard]] std::span<const std::uint32_t> members(Part part) const {
    return std::span(stack_).subspan(part.first, part.size());
  }
  [[nodiscard]] const Range* box(std::uint32_t index) const { return boxes_.axes(index); }

  /// A box of the part that covers all of the cell, or null.
  [[nodiscard]] const std::uint32_t* find_cover(Part part, const Box& cell) const;
  /// A face of one of the part's boxes that lies inside the cell. No box may cover the cell.
  [[nodiscard]] Plane choose_plane(Part part, const Box& cell) const;

  /// For the side below the plane and then the side above, if any box meets it, narrows `cell` to
  /// that side and calls `see(is_above, its_part)`.
  template <class See>
  void divide(Part part, Box& cell, Plane plane, See see) {
    const Range whole = cell[plane.axis];
    for (const bool is_above : {false, true}) {
      cell[plane.axis] = is_above ? Range{plane.at, whole.end} : Range{whole.begin, plane.at};
      const Part side = push_side(part, plane, is_above);
      if (side.size() > 0) see(is_above, side);
      top_ = side.first;
    }
    cell[plane.axis] = whole;
  }

 private:
  Part push_side(Part part, Plane plane, bool is_above);

  BoxSpan boxes_;
  std::pmr::vector<std::uint32_t> stack_;  // The parts on the way to the current one.
  std::size_t top_;
};

}  // namespace copyplan::detail

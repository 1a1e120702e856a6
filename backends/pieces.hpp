#pragma once

#include <array>

#include "copyplan/backends/transfer.hpp"
#include "side.hpp"

// Ways to turn a strided or indexed transfer into others that move the same bytes.

namespace copyplan::detail {

/// The same transfer, reduced, with its axes in the order of one side and leading forwards there.
Transfer facing(const Transfer& transfer, Side side);

/// The axis with the shortest step in the source, other than none. The shape has an axis.
std::size_t fastest_in_source(const Strided& shape);
/// Whether the two sides of a reduced shape differ in their fastest axis.
inline bool is_permuted(const Strided& shape) {
  return shape.dims() > 2 && fastest_in_source(shape) != 0;
}

/// The most that a piece takes of a transfer's run, of each of its axes, and of its items.
struct Cut {
  Index width = 1;
  std::array<Index, Strided::kMaxAxes> counts{1, 1, 1, 1, 1, 1, 1, 1};
  Index items = 1;
};
/// Takes the run, the axes in their order and then the items, whole for as long as they fit.
Cut slab_of(const Transfer& transfer, Index most_bytes);
/// Takes whole runs of one item, in stretches that are about equally long on both sides. The shape
/// is reduced. At most two axes are taken in part, other than by one step.
Cut tile_of(const Strided& shape, Index most_bytes);

/// A transfer that is not empty, cut into pieces. Earlier items are in earlier pieces. A list of
/// blocks is one piece.
class Pieces {
 public:
  Pieces(const Transfer& whole, const Cut& cut);

  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] Transfer operator[](Index number) const;

 private:
  Transfer whole_;
  Cut cut_;
  Index size_ = 1;
};

/// A transfer as two, by way of a stretch in which its bytes lie densely in the order of its axes.
struct Legs {
  Legs(const Transfer& transfer, const Storage& middle, Index offset);

  Transfer first;
  Transfer second;
};

}  // namespace copyplan::detail

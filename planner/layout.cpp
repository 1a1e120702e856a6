#include "copyplan/planner/layout.hpp"

#include "common/checks.hpp"

namespace copyplan {
namespace {

Index checked_bytes(Index count, Index bytes, const char* what) {
  Index product = 0;
  if (__builtin_mul_overflow(count, bytes, &product) || product >= kByteLimit) {
    detail::fail(ErrorCode::too_large, what, " would take 2^63 bytes or more");
  }
  return product;
}

}  // namespace

Shape::Shape(std::span<const Index> extents, Index element_bytes)
    : rank_(extents.size()), element_bytes_(element_bytes) {
  if (rank_ < 1 || rank_ > kMaxRank) detail::invalid("a shape has 1, 2 or 3 extents, not ", rank_);
  if (element_bytes == 0) detail::invalid("an element must be at least one byte");
  Index bytes = element_bytes;
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    bytes = checked_bytes(std::max<Index>(extents[axis], 1), bytes, "the array");
    whole_[axis] = {0, extents[axis]};
  }
}

Layout::Layout(const Shape& shape, const Box& window, Pitch pitch)
    : window_(window.rank() == 0 ? shape.whole() : window) {
  if (!detail::is_inside(window_, shape.whole())) {
    detail::reject_box(window_, shape.whole(), "window", "the array");
  }
  const std::size_t rank = shape.rank();
  if ((rank < 2 && pitch.row != 0) || (rank < 3 && pitch.plane != 0)) {
    detail::invalid("an array of ", rank, rank == 1 ? " dimension" : " dimensions", " has no ",
                    pitch.plane != 0 ? "plane" : "row", " pitch");
  }
  strides_.fill(shape.element_bytes());
  for (std::size_t axis = rank - 1; axis > 0; --axis) {
    const bool is_row = axis == rank - 1;
    const char* const part = is_row ? "row" : "plane";
    const Index dense = checked_bytes(window_[axis].size(), strides_[axis], "the replica");
    const Index given = is_row ? pitch.row : pitch.plane;
    if (given != 0 && given < dense) {
      detail::invalid("a ", part, " pitch of ", given, " bytes is too small: a ", part,
                      " of the window takes ", dense);
    }
    strides_[axis - 1] = std::max(given, dense);
  }
  checked_bytes(window_[0].size(), strides_[0], "the replica");
}

}  // namespace copyplan

#include "copyplan/planner/layout.hpp"

#include <algorithm>
#include <numeric>

#include "common/checks.hpp"
#include "copyplan/planner/request.hpp"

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
  if (rank_ < 1 || rank_ > kMaxRank) {
    detail::invalid("a shape has from 1 to ", kMaxRank, " extents, not ", rank_);
  }
  if (element_bytes == 0) detail::invalid("an element must be at least one byte");
  Index bytes = element_bytes;
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    bytes = checked_bytes(std::max<Index>(extents[axis], 1), bytes, "the array");
    whole_[axis] = {0, extents[axis]};
  }
}

Strides::Strides(std::span<const Index> bytes) : size_(bytes.size()) {
  if (size_ > kMaxRank)
    detail::invalid("there are ", size_, " strides, and at most ", kMaxRank, " axes");
  std::ranges::copy(bytes, bytes_.begin());
}

Layout::Layout(const Shape& shape, const Box& window, Pitch pitch)
    : window_(window.rank() == 0 ? shape.whole() : window), element_bytes_(shape.element_bytes()) {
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
    const Index given = is_row ? pitch.row : axis == rank - 2 ? pitch.plane : 0;
    if (given != 0 && given < dense) {
      detail::invalid("a ", part, " pitch of ", given, " bytes is too small: a ", part,
                      " of the window takes ", dense);
    }
    strides_[axis - 1] = std::max(given, dense);
  }
  checked_bytes(window_[0].size(), strides_[0], "the replica");
}

Layout Layout::with_strides(const Shape& shape, const Box& window, const Strides& strides) {
  Layout layout(shape, window);
  const std::size_t rank = shape.rank();
  if (strides.size() != rank) {
    detail::invalid("there are ", strides.size(), " strides, but the array has ", rank,
                    rank == 1 ? " dimension" : " dimensions");
  }
  std::ranges::copy(strides, layout.strides_.begin());

  std::array<std::size_t, kMaxRank> by_stride{};
  std::iota(by_stride.begin(), by_stride.end(), std::size_t{0});
  std::ranges::sort(by_stride, {}, [&](std::size_t axis) { return layout.strides_[axis]; });
  Index spanned = shape.element_bytes();
  for (const std::size_t axis : by_stride) {
    const Index count = layout.window_[axis].size();
    const Index stride = layout.strides_[axis];
    checked_bytes(std::max<Index>(count, 1), stride, "the replica");
    if (count <= 1 || layout.window_.empty()) continue;
    if (stride < spanned) {
      detail::invalid("the stride of axis ", axis, " is ", stride,
                      " bytes, but each step along it must clear ", spanned,
                      ", or elements would share bytes or interleave");
    }
    spanned += (count - 1) * stride;
  }
  return layout;
}

Pitch Layout::pitch() const {
  const std::size_t rank = window_.rank();
  return {rank > 1 ? strides_[rank - 2] : 0, rank > 2 ? strides_[rank - 3] : 0};
}

bool Layout::is_pitched() const {
  const std::size_t rank = window_.rank();
  for (std::size_t axis = 0; axis + 1 < rank; ++axis) {
    const Index dense = window_[axis + 1].size() * strides_[axis + 1];
    const bool has_pitch = axis + 3 >= rank;
    if (has_pitch ? strides_[axis] < dense : strides_[axis] != dense) return false;
  }
  return strides_[rank - 1] == element_bytes_;
}

Index Layout::bytes() const {
  if (is_pitched()) return window_[0].size() * strides_[0];
  Index most = reach(window_);
  for (std::size_t axis = 0; most > 0 && window_.has(axis); ++axis) {
    if (window_[axis].size() > 1) most = std::max(most, window_[axis].size() * strides_[axis]);
  }
  return most;
}

Index Layout::reach(const Box& box) const {
  if (box.empty()) return 0;
  Index bytes = element_bytes_;
  for (std::size_t axis = 0; window_.has(axis); ++axis) {
    bytes += (box[axis].end - 1 - window_[axis].begin) * strides_[axis];
  }
  return bytes;
}

Layout layout_of(const Shape& shape, const Replica& replica) {
  if (replica.strides.empty()) return Layout(shape, replica.window, replica.pitch);
  if (replica.pitch != Pitch{}) detail::invalid("a replica has a pitch or strides, not both");
  return Layout::with_strides(shape, replica.window, replica.strides);
}

Replica replica_with(const Layout& layout) {
  if (layout.is_pitched()) return {.window = layout.window(), .pitch = layout.pitch()};
  return {.window = layout.window(), .strides = layout.strides()};
}

}  // namespace copyplan

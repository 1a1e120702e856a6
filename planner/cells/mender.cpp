#include "cells/mender.hpp"

#include <numeric>

namespace copyplan::detail {
namespace {

bool are_alike(const Piece& a, const Piece& b) {
  return a.sources == b.sources && a.needed == b.needed;
}

}  // namespace

// One pass along each axis, fastest first. Returns whether any pieces were joined.
bool Mender::join_alike(Pieces& pieces) {
  const std::size_t before = pieces.size();
  for (std::size_t axis = pieces.front().box.rank(); axis-- > 0;) join(pieces, axis, are_alike);
  return pieces.size() < before;
}

void Mender::mend(Pieces& pieces) {
  if (!std::ranges::is_sorted(pieces, corner_precedes, &Piece::box)) {
    std::ranges::sort(pieces, corner_precedes, &Piece::box);
  }
  bool may_join = pieces.size() > 1;
  while (may_join) may_join = join_alike(pieces);
}

void Mender::keep_short(Pieces& pieces) {
  join_alike(pieces);
  mend_at_ = std::max(kFewestMended, 2 * pieces.size());
}

// The pieces of `swept_` from `previous` and from `latest` on are two slabs along an axis. Makes
// them one, if they touch and are the same otherwise.
void Mender::merge_slabs(std::size_t previous, std::size_t latest, std::size_t axis) {
  const std::span lower = std::span(swept_).subspan(previous, latest - previous);
  const std::span upper = std::span(swept_).subspan(latest);
  const std::size_t rank = upper.front().box.rank();
  const auto continues = [&](const Piece& a, const Piece& b) {
    return a.box[axis].end == b.box[axis].begin && are_alike(a, b) &&
           same_across(&a.box[0], &b.box[0], rank, axis);
  };
  if (!std::ranges::equal(lower, upper, continues)) return;
  for (Piece& piece : lower) piece.box[axis].end = upper.front().box[axis].end;
  swept_.resize(latest);
}

// Cuts the pieces that `stack_` lists from `first` on into slabs along an axis, each slab likewise
// along the next axis, and merges equal slabs. Returns false if that takes too long.
bool Mender::sweep(const Pieces& pieces, std::size_t first, std::size_t axis, Box& cell) {
  if (!cell.has(axis)) {
    const Piece& only = pieces[stack_[first]];
    swept_.emplace_back(cell, only.sources, only.needed);
    return swept_.size() <= most_swept_;
  }
  const auto along = [&](std::uint32_t index) { return pieces[index].box[axis]; };
  const std::size_t stop = stack_.size();
  std::ranges::sort(std::span(stack_).subspan(first), {},
                    [&](std::uint32_t index) { return along(index).begin; });

  // The pieces that the slab meets lie on top of the stack, from `stop` on.
  std::size_t previous = swept_.size();
  Index at = 0;
  for (std::size_t next = first; next < stop || stack_.size() > stop;) {
    if (stack_.size() == stop) at = along(stack_[next]).begin;
    for (; next < stop && along(stack_[next]).begin == at; ++next) {
      const std::uint32_t entering = stack_[next];
      stack_.push_back(entering);
    }
    const std::span met = std::span(stack_).subspan(stop);
    if (met.size() > steps_left_) return false;
    steps_left_ -= met.size();
    Index end = next < stop ? along(stack_[next]).begin : kByteLimit;
    for (const std::uint32_t index : met) end = std::min(end, along(index).end);
    cell[axis] = {at, end};

    const std::size_t latest = swept_.size();
    if (!sweep(pieces, stop, axis + 1, cell)) return false;
    merge_slabs(previous, latest, axis);
    if (swept_.size() > latest) previous = latest;

    const auto left =
        std::ranges::remove_if(std::span(stack_).subspan(stop),
                               [&](std::uint32_t index) { return along(index).end == end; });
    stack_.resize(stack_.size() - left.size());
    at = end;
  }
  return true;
}

void Mender::simplify(Pieces& pieces) {
  constexpr std::size_t kFewPieces = 1024;
  constexpr std::size_t kMostPiecesSwept = 4096;
  if (pieces.size() < 2) return;
  const bool is_long = pieces.size() > kFewPieces;
  if (is_long) mend(pieces);
  if (pieces.size() > kMostPiecesSwept) return;

  // Slabs give the one form that no cut affects. But n long pieces can make n slabs of n pieces.
  steps_left_ = 32 * pieces.size() + (1U << 16);
  most_swept_ = 4 * pieces.size() + (1U << 13);
  swept_.clear();
  stack_.resize(pieces.size());
  std::iota(stack_.begin(), stack_.end(), 0U);
  Box cell = pieces.front().box;
  if (sweep(pieces, 0, 0, cell)) {
    pieces.assign(swept_.begin(), swept_.end());
    join_alike(pieces);
  } else if (!is_long) {
    mend(pieces);
  }
}

}  // namespace copyplan::detail

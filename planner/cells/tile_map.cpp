#include "cells/tile_map.hpp"

#include "common/room.hpp"

namespace copyplan::detail {
namespace {

// Writing so many cells takes about as long as a tree takes to change one box.
constexpr std::int64_t kCreditPerBox = 1024;
constexpr std::size_t kMostCells = std::size_t{1} << 17;  // They fit a processor's own cache.
constexpr std::int64_t kMostCredit = 64 * kMostCells;

// The cell that holds an index, by a search with no branch to mispredict.
std::uint32_t cell_at(const Index* cuts, std::uint32_t cells, Index index) {
  std::uint32_t first = 0;
  for (; cells > 1; cells -= cells / 2) first += cuts[first + cells / 2] <= index ? cells / 2 : 0;
  return first;
}

}  // namespace

void TileMap::reset(const Box& whole) {
  constexpr std::size_t kFewCells = 16;
  values_.reserve(kFewCells);
  values_.assign(1, 0);
  cuts_.reserve(2 * kFewCells);
  cuts_.clear();
  rank_ = whole.rank();
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    axes_[axis] = {static_cast<std::uint32_t>(cuts_.size()), 1, 1};
    cuts_.push_back(whole[axis].begin);
    cuts_.push_back(whole[axis].end);
  }
  credit_ = 0;
}

void TileMap::clear() noexcept {
  cuts_ = std::pmr::vector<Index>(cuts_.get_allocator());
  values_ = std::pmr::vector<Value>(values_.get_allocator());
}

void TileMap::find(const Range* box, Cells& cells) const {
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    const Index* const along = cuts(axis);
    const std::uint32_t first = cell_at(along, axes_[axis].cells, box[axis].begin);
    std::uint32_t stop = first + 1;
    while (along[stop] < box[axis].end) ++stop;
    cells[axis] = {first, stop};
  }
}

// Makes a cell two along an axis, in every line of cells that runs that way.
bool TileMap::add_cut(std::size_t axis, std::uint32_t cell, Index at) {
  const std::size_t stride = axes_[axis].stride;
  const std::size_t slab = axes_[axis].cells * stride;
  const std::size_t slabs = values_.size() / slab;
  const std::size_t size = slabs * (slab + stride);
  credit_ -= static_cast<std::int64_t>(size + 8 * slabs);
  if (size > kMostCells) credit_ = -1;
  if (credit_ < 0) return false;
  make_room(cuts_, cuts_.size() + 1);
  grow_to(values_, size);

  // From the back, each slab's part from the cell on moves one place further than its part up to
  // the cell, which leaves the cell there twice.
  Value* const values = values_.data();
  for (std::size_t i = slabs; i-- > 0;) {
    Value* const from = values + i * slab;
    Value* const to = values + i * (slab + stride);
    std::copy_backward(from + cell * stride, from + slab, to + slab + stride);
    if (i > 0) std::copy_backward(from, from + (cell + 1) * stride, to + (cell + 1) * stride);
  }
  cuts_.insert(cuts_.begin() + axes_[axis].first_cut + cell + 1, at);
  ++axes_[axis].cells;
  for (std::size_t faster = axis + 1; faster < rank_; ++faster) ++axes_[faster].first_cut;
  for (std::size_t slower = axis; slower-- > 0;) {
    axes_[slower].stride = axes_[slower + 1].stride * axes_[slower + 1].cells;
  }
  return true;
}

bool TileMap::admit(const Range* box, Cells& cells) {
  if (credit_ < 0) return false;  // Once it has declined, it is done with.
  credit_ = std::min(credit_ + kCreditPerBox, kMostCredit);
  find(box, cells);
  std::int64_t covered = 1;
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    auto& [first, stop] = cells[axis];
    if (cuts(axis)[stop] != box[axis].end && !add_cut(axis, stop - 1, box[axis].end)) return false;
    if (cuts(axis)[first] != box[axis].begin) {
      if (!add_cut(axis, first, box[axis].begin)) return false;
      ++first;
      ++stop;
    }
    covered *= stop - first;
  }
  // A cell that is edited is also read, one at a time, by the plans that lead to the edit.
  credit_ -= 4 * covered;
  return credit_ >= 0;
}

}  // namespace copyplan::detail

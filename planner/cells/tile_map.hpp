#pragma once

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "cells/holders.hpp"

namespace copyplan::detail {

/// Maps every element of a box to a 64-bit value: sorted cuts along each axis, and a dense array of
/// the cells between them. Tiles and their halos use the same cuts again and again, and then a
/// change is one search for each axis and a loop. But a new cut rewrites the whole array, so the
/// tile map keeps an account of its work, and declines the boxes that it cannot afford.
class TileMap {
 public:
  using Value = std::uint64_t;

  /// It has no cells until `reset`.
  explicit TileMap(std::pmr::memory_resource* memory) : cuts_(memory), values_(memory) {}

  /// Makes it one cell, of value zero.
  void reset(const Box& whole);
  /// Makes it a copy of another, with each value translated.
  template <class Translate>
  void assign(const TileMap& other, Translate translate) {
    *this = other;
    for (Value& value : values_) value = translate(value);
  }
  void clear() noexcept;

  /// The cells of a box along each axis.
  struct Stretch {
    std::uint32_t first;
    std::uint32_t stop;
  };
  using Cells = std::array<Stretch, kMaxRank>;

  /// Cuts along the faces of a box, which changes no value, and finds its cells. Returns false if
  /// that, or editing so many cells, costs more than the edits so far have saved.
  bool admit(const Range* box, Cells& cells);
  /// The cells of a box, with those that it covers in part.
  void find(const Range* box, Cells& cells) const;
  /// Calls `change(Value&)` for each of the cells.
  template <class Change>
  void edit(const Cells& cells, Change change) {
    edit_from(0, values_.data(), cells, change);
  }

  /// Calls `see(cell, value)` for each cell of a box, in order. Equal cells that follow each other
  /// along the fastest axis come as one.
  template <class See>
  void visit(const Box& box, See see) const {
    Cells cells;
    find(&box[0], cells);
    Box cell = box;
    visit_from(0, values_.data(), cells, box, cell, see);
  }

 private:
  struct Axis {
    std::uint32_t first_cut;  // In `cuts_`. The first and last cuts are the ends of the axis.
    std::uint32_t cells;
    std::uint32_t stride;  // Between the values of neighbours.
  };

  [[nodiscard]] const Index* cuts(std::size_t axis) const { return &cuts_[axes_[axis].first_cut]; }
  bool add_cut(std::size_t axis, std::uint32_t cell, Index at);

  template <class Change>
  void edit_from(std::size_t axis, Value* slab, const Cells& cells, Change& change) {
    const std::size_t stride = axes_[axis].stride;
    const bool holds_rows = axis + 2 == rank_;
    const auto [first, stop] = cells[rank_ - 1];
    for (std::size_t i = cells[axis].first; i < cells[axis].stop; ++i) {
      Value* const inner = slab + i * stride;
      if (holds_rows) {
        for (Value* value = inner + first; value != inner + stop; ++value) change(*value);
      } else {
        edit_from(axis + 1, inner, cells, change);
      }
    }
  }

  template <class See>
  void visit_from(std::size_t axis, const Value* slab, const Cells& cells, const Box& box,
                  Box& cell, See& see) const {
    const Index* const ends = cuts(axis) + 1;
    const std::size_t stride = axes_[axis].stride;
    Index at = box[axis].begin;
    for (std::size_t i = cells[axis].first; i < cells[axis].stop; ++i) {
      cell[axis] = {at, std::min(ends[i], box[axis].end)};
      at = ends[i];
      if (axis + 2 == rank_) {
        visit_row(slab + i * stride, cells, box, cell, see);
      } else {
        visit_from(axis + 1, slab + i * stride, cells, box, cell, see);
      }
    }
  }

  template <class See>
  [[gnu::always_inline]] void visit_row(const Value* row, const Cells& cells, const Box& box,
                                        Box& cell, See& see) const {
    const std::size_t axis = rank_ - 1;
    const Index* const begins = cuts(axis);
    const std::size_t stop = cells[axis].stop;
    Index at = box[axis].begin;
    for (std::size_t i = cells[axis].first; i < stop;) {
      const Value value = row[i];
      ++i;
      while (i < stop && row[i] == value) ++i;
      const Index end = i < stop ? begins[i] : box[axis].end;
      cell[axis] = {at, end};
      see(std::as_const(cell), value);
      at = end;
    }
  }

  std::size_t rank_ = 2;  // At least two.
  std::array<Axis, kMaxRank> axes_{};
  std::pmr::vector<Index> cuts_;
  std::pmr::vector<Value> values_;
  std::int64_t credit_ = 0;  // In cells that may be written.
};

}  // namespace copyplan::detail

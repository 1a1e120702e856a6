#pragma once

#include "cells/cut_tree.hpp"
#include "cells/run_map.hpp"
#include "cells/tile_map.hpp"

namespace copyplan::detail {

/// Maps every element of an array to a 64-bit value, at first zero.
///
/// It takes the form that suits the boxes, and changes form when they no longer suit it:
///
/// - a `RunMap` while the values change along one axis only, as with ranges or whole rows;
/// - a `TileMap` while the boxes keep to a few cuts along each axis, as tiles do;
/// - a `CutTree` for all else.
///
/// Boxes given to it are not empty, lie in the array and may overlap.
class CellMap {
 public:
  using Value = std::uint64_t;
  struct Change {
    BoxSpan boxes;
    Edit edit;
  };

  CellMap(const Box& whole, std::pmr::memory_resource* memory);

  // Each of these makes all of its changes or, on failure, none.
  void update(BoxSpan boxes, const Edit& edit) {
    if (boxes.size() == 1 && boxes.rank() == 1) return line_.update(*boxes.axes(0), edit);
    if (boxes.size() == 1 && form_ == Form::tiles && update_tiles(boxes.axes(0), edit)) return;
    const Change change{boxes, edit};
    update({&change, 1});
  }
  void update(const Box& box, const Edit& edit) { update(BoxSpan(box), edit); }
  void update(std::span<const Change> changes);

  /// Makes it a copy of another map of the same array, with each value translated.
  template <class Translate>
  void assign(const CellMap& other, Translate translate);

  [[nodiscard]] const Box& whole() const { return tree_.whole(); }
  /// The runs along `line_axis()`, or null if more than one axis may be cut.
  [[nodiscard]] const RunMap* line() const { return form_ == Form::line ? &line_ : nullptr; }
  [[nodiscard]] std::size_t line_axis() const { return axis_; }

  /// Calls `see(cell, value)` for each cell of a box. Of two cells that share a whole face, the
  /// lower comes first; no other order is promised.
  template <class See>
  void visit(const Box& box, See see) const {
    if (form_ == Form::tiles) return tiles_.visit(box, see);
    if (form_ == Form::tree) return tree_.visit(box, see);
    Box cell = box;
    line_.visit(box[axis_], [&](Range part, Value value) {
      cell[axis_] = part;
      see(std::as_const(cell), value);
    });
  }

  /// Whether every value in a box passes the test.
  template <class Test>
  [[nodiscard]] bool all_of(const Box& box, Test test) const {
    if (form_ == Form::line) return line_.all_of(box[axis_], test);
    if (form_ == Form::tree) return tree_.all_of(box, test);
    bool all = true;
    tiles_.visit(box, [&](const Box& /*cell*/, Value value) { all = all && test(value); });
    return all;
  }

 private:
  enum class Form : std::uint8_t { line, tiles, tree };
  using Runs = std::pmr::vector<Run<Value>>;

  [[nodiscard]] Runs runs_along(std::size_t axis) const;
  void make_line(std::size_t axis, const Runs& runs);
  bool make_tiles();
  void make_tree();
  void set_form(Form form) noexcept;
  void choose_form(std::span<const Change> changes);

  void draft_on_line(const Change& change);
  bool update_tiles(const Range* box, const Edit& edit);
  bool admit_to_tiles(std::span<const Change> changes);
  void edit_tiles(std::span<const Change> changes);

  std::pmr::memory_resource* memory_;
  Form form_ = Form::line;
  std::size_t axis_ = 0;
  RunMap line_;
  TileMap tiles_;
  CutTree tree_;
};

template <class Translate>
void CellMap::assign(const CellMap& other, Translate translate) {
  if (other.form_ == Form::tree) {
    tree_.assign(other.tree_, translate);
  } else if (other.form_ == Form::tiles) {
    tiles_.assign(other.tiles_, translate);
  } else if (!whole().empty()) {
    Runs runs = other.runs_along(other.axis_);
    for (Run<Value>& run : runs) run.value = translate(run.value);
    make_line(other.axis_, runs);
  }
  set_form(other.form_);
}

}  // namespace copyplan::detail

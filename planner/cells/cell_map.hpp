#pragma once

#include "cells/cut_tree.hpp"
#include "cells/run_map.hpp"

namespace copyplan::detail {

/// Maps every element of an array to a 64-bit value, at first zero.
///
/// Axes that nothing cuts cost nothing: while the values change along one axis only, as whole rows
/// of a table do, it is a `RunMap` of that axis. Otherwise it is a `CutTree`. Boxes given to it are
/// not empty, lie in the array and may overlap.
class CellMap {
 public:
  using Value = std::uint64_t;
  struct Change {
    BoxSpan boxes;
    Edit edit;
  };

  CellMap(const Box& whole, std::pmr::memory_resource* memory);

  // Each of these makes all of its changes or, on failure, none.
  void update(BoxSpan boxes, Edit edit) {
    if (boxes.size() == 1 && boxes.rank() == 1) return line_.update(*boxes.axes(0), edit);
    const Change change{boxes, edit};
    update({&change, 1});
  }
  void update(const Box& box, Edit edit) { update(BoxSpan(box), edit); }
  void update(std::span<const Change> changes);

  /// Makes it a copy of another map of the same array, with each value translated.
  template <class Translate>
  void assign(const CellMap& other, Translate translate);

  [[nodiscard]] const Box& whole() const { return tree_.whole(); }
  /// The runs along `line_axis()`, or null if more than one axis may be cut.
  [[nodiscard]] const RunMap* line() const { return tree_.empty() ? &line_ : nullptr; }
  [[nodiscard]] std::size_t line_axis() const { return axis_; }

  /// Calls `see(cell, value)` for each cell of a box. Of two cells that share a whole face, the
  /// lower comes first; no other order is promised.
  template <class See>
  void visit(const Box& box, See see) const {
    if (line() == nullptr) return tree_.visit(box, see);
    Box cell = box;
    line_.visit(box[axis_], [&](Range part, Value value) {
      cell[axis_] = part;
      see(std::as_const(cell), value);
    });
  }

  /// Whether every value in a box passes the test. It stops at the first that fails.
  template <class Test>
  [[nodiscard]] bool all_of(const Box& box, Test test) const {
    return line() != nullptr ? line_.all_of(box[axis_], test) : tree_.all_of(box, test);
  }

 private:
  using Runs = std::pmr::vector<Run<Value>>;

  [[nodiscard]] Runs runs_along(std::size_t axis) const;
  void make_line(std::size_t axis, const Runs& runs);
  void choose_form(std::span<const Change> changes);
  void draft_on_line(const Change& change);

  std::pmr::memory_resource* memory_;
  std::size_t axis_ = 0;
  RunMap line_;
  CutTree tree_;  // Empty while the line holds the values.
};

template <class Translate>
void CellMap::assign(const CellMap& other, Translate translate) {
  if (other.line() == nullptr) return tree_.assign(other.tree_, translate);
  if (whole().empty()) return;
  Runs runs = other.runs_along(other.axis_);
  for (Run<Value>& run : runs) run.value = translate(run.value);
  make_line(other.axis_, runs);
}

}  // namespace copyplan::detail

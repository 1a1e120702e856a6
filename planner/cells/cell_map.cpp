#include "cells/cell_map.hpp"

namespace copyplan::detail {
namespace {

// A bit for each axis along which some box is less than the whole. It stops at the second bit.
unsigned axes_cut_by(std::span<const CellMap::Change> changes, const Box& whole) {
  unsigned cut = 0;
  for (const auto& [boxes, edit] : changes) {
    for (std::size_t i = 0; i < boxes.size(); ++i) {
      for (std::size_t axis = 0; axis < boxes.rank(); ++axis) {
        const Range range = boxes.axes(i)[axis];
        cut |= unsigned{((range.begin ^ whole[axis].begin) | (range.end ^ whole[axis].end)) != 0}
               << axis;
      }
      if ((cut & (cut - 1)) != 0) return cut;
    }
  }
  return cut;
}

// Calls `draft`, and ends the map's draft as that turns out.
void in_one_step(auto& map, const auto& draft) {
  try {
    draft();
  } catch (...) {
    map.roll_back();
    throw;
  }
  map.commit();
}

}  // namespace

CellMap::CellMap(const Box& whole, std::pmr::memory_resource* memory)
    : memory_(memory), line_(whole[0].end, 0, memory), tree_(whole, memory) {}

// No other axis is cut.
CellMap::Runs CellMap::runs_along(std::size_t axis) const {
  Runs runs(memory_);
  visit(whole(), [&](const Box& cell, Value value) {
    if (!runs.empty() && runs.back().value == value) runs.pop_back();
    runs.push_back({cell[axis].end, value});
  });
  return runs;
}

void CellMap::make_line(std::size_t axis, const Runs& runs) {
  line_ = RunMap(runs, memory_);
  axis_ = axis;
  tree_.clear();
}

// Changes no value.
void CellMap::choose_form(std::span<const Change> changes) {
  const unsigned cut = axes_cut_by(changes, whole());
  const bool cuts_one_axis = (cut & (cut - 1)) == 0;
  const std::size_t axis = cut == 0 ? axis_ : static_cast<std::size_t>(std::countr_zero(cut));
  if (line() != nullptr) {
    if (cuts_one_axis && axis == axis_) return;
    if (cuts_one_axis && line_.is_uniform()) return make_line(axis, runs_along(axis));
    RunMap blank(1, 0, memory_);
    tree_.assign(axis_, runs_along(axis_));
    line_ = std::move(blank);
    return;
  }
  // The way back takes a walk over the tree, which only a change of a like size pays for.
  constexpr std::size_t kCellsPerBox = 8;
  if (cuts_one_axis && tree_.cells() <= kCellsPerBox * changes.front().boxes.size() &&
      tree_.cuts_only(axis)) {
    make_line(axis, runs_along(axis));
  }
}

// Each stretch of the list that ascends is one sweep.
void CellMap::draft_on_line(const Change& change) {
  const BoxSpan boxes = change.boxes;
  const auto along = [&](std::size_t index) { return boxes.axes(index) + axis_; };
  for (std::size_t first = 0; first < boxes.size();) {
    std::size_t stop = first + 1;
    while (stop < boxes.size() && along(stop - 1)->end <= along(stop)->begin) ++stop;
    line_.draft(along(first), stop - first, boxes.rank(), change.edit);
    first = stop;
  }
}

void CellMap::update(std::span<const Change> changes) {
  if (changes.empty()) return;
  if (whole().has(1)) choose_form(changes);
  if (line() == nullptr) {
    in_one_step(tree_, [&] {
      for (const auto& [boxes, edit] : changes) {
        if (!boxes.empty()) tree_.draft(boxes, edit);
      }
    });
  } else if (changes.size() == 1 && changes[0].boxes.size() == 1) {
    line_.update(changes[0].boxes.axes(0)[axis_], changes[0].edit);
  } else {
    in_one_step(line_, [&] {
      for (const Change& change : changes) draft_on_line(change);
    });
  }
}

}  // namespace copyplan::detail

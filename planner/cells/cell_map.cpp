#include "cells/cell_map.hpp"

#include <ranges>

#include "common/with_rank.hpp"

namespace copyplan::detail {
namespace {

// A bit for each axis along which some box is less than the whole. It stops at the second bit.
unsigned axes_cut_by(std::span<const CellMap::Change> changes, const Box& whole) {
  unsigned cut = 0;
  for (const CellMap::Change& change : changes) {
    with_rank(change.boxes.rank(), [&](auto rank) {
      for (std::size_t i = 0; i < change.boxes.size() && (cut & (cut - 1)) == 0; ++i) {
        const Range* const box = change.boxes.axes(i);
        for (std::size_t axis = 0; axis < rank; ++axis) {
          cut |= unsigned{box[axis].size() != whole[axis].size()} << axis;
        }
      }
    });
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
    : memory_(memory), line_(whole[0].end, 0, memory), tiles_(memory), tree_(whole, memory) {}

// ---- Forms. Nothing here changes a value.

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
  set_form(Form::line);
}

// False if the tile map declines the cells that there are.
bool CellMap::make_tiles() {
  tiles_.reset(whole());
  bool fits = true;
  visit(whole(), [&](const Box& cell, Value value) {
    fits = fits && update_tiles(&cell[0], Edit::assign(value));
  });
  if (fits) set_form(Form::tiles);
  return fits;
}

void CellMap::make_tree() {
  if (form_ == Form::line) {
    tree_.assign(axis_, runs_along(axis_));
    line_ = RunMap(1, 0, memory_);
  } else {
    tree_.assign([this](const CutTree::SeeCell& see) { tiles_.visit(whole(), std::cref(see)); });
  }
  set_form(Form::tree);
}

void CellMap::set_form(Form form) noexcept {
  form_ = form;
  if (form != Form::tiles) tiles_.clear();
  if (form != Form::tree) tree_.clear();
}

// If it chooses the tile map, that has admitted the boxes.
void CellMap::choose_form(std::span<const Change> changes) {
  const bool was_tiles = form_ == Form::tiles;
  if (was_tiles) {
    if (admit_to_tiles(changes)) return;
    make_tree();
  }
  // The way back from a tree takes a walk over it, which only a change of a like size pays for.
  constexpr std::size_t kFewCells = 8;
  if (form_ == Form::tree && tree_.cells() > kFewCells * changes.front().boxes.size()) return;

  const unsigned cut = axes_cut_by(changes, whole());
  if ((cut & (cut - 1)) == 0) {
    const std::size_t axis = cut == 0 ? axis_ : static_cast<std::size_t>(std::countr_zero(cut));
    if (form_ == Form::line && axis == axis_) return;
    if (form_ == Form::line ? line_.is_uniform() : tree_.cuts_only(axis))
      return make_line(axis, runs_along(axis));
  }
  const bool is_small = form_ == Form::line ? line_.is_one_leaf() : tree_.cells() == 1;
  if (is_small && !was_tiles && make_tiles() && admit_to_tiles(changes)) return;
  if (form_ != Form::tree) make_tree();
}

// ---- Changes

// False if the tile map declines the box.
bool CellMap::update_tiles(const Range* box, const Edit& edit) {
  TileMap::Cells cells;
  if (!tiles_.admit(box, cells)) return false;
  // Only storing a new set can fail, so a trial stores them all first.
  if (edit.wide != nullptr) tiles_.edit(cells, [&](Value value) { edit(value); });
  tiles_.edit(cells, [edit](Value& value) { value = edit(value); });
  return true;
}

bool CellMap::admit_to_tiles(std::span<const Change> changes) {
  TileMap::Cells cells;
  for (const auto& [boxes, edit] : changes) {
    for (std::size_t i = 0; i < boxes.size(); ++i) {
      if (!tiles_.admit(boxes.axes(i), cells)) return false;
    }
  }
  return true;
}

void CellMap::edit_tiles(std::span<const Change> changes) {
  // Only edits of wide sets can fail, so only with those are the old values kept.
  const bool may_fail =
      std::ranges::any_of(changes, [](const Change& c) { return c.edit.wide != nullptr; });
  std::pmr::vector<std::pair<Value*, Value>> old_values(memory_);
  try {
    TileMap::Cells cells;
    for (const Change& change : changes) {
      for (std::size_t i = 0; i < change.boxes.size(); ++i) {
        tiles_.find(change.boxes.axes(i), cells);
        tiles_.edit(cells, [&](Value& value) {
          if (may_fail) old_values.emplace_back(&value, value);
          value = change.edit(value);
        });
      }
    }
  } catch (...) {
    for (const auto& [value, old] : std::views::reverse(old_values)) *value = old;
    throw;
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
  if (form_ == Form::tiles) {
    edit_tiles(changes);
  } else if (form_ == Form::tree) {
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

#include "copyplan/planner/region.hpp"

#include "cells/cell_map.hpp"
#include "cells/normal_form.hpp"
#include "common/with_rank.hpp"

namespace copyplan {
namespace {

using detail::CellMap;

// All that an array could be, in as many dimensions as the list's first member has.
Box any_array_for(const Ranges& ranges) {
  std::size_t rank = ranges.is_packed() ? ranges.packed().rank() : 0;
  if (rank == 0) ranges.for_each([&](const Box& box) { rank = rank == 0 ? box.rank() : rank; });
  Box whole(0, kByteLimit);
  for (std::size_t axis = 1; axis < rank; ++axis) whole[axis] = whole[0];
  return whole;
}

void check_ranks(const Region& a, const Region& b) {
  if (a.boxes().rank() != b.boxes().rank()) {
    detail::invalid("a region in ", a.boxes().rank(), " dimensions cannot meet one in ",
                    b.boxes().rank());
  }
}

// The elements of two regions, neither empty, for which `keeps(is_in_a, is_in_b)`.
Region combined(const Region& a, const Region& b, bool (*keeps)(bool, bool)) {
  check_ranks(a, b);
  CellMap map(hull(a.bounds(), b.bounds()), std::pmr::new_delete_resource());
  map.update(a.boxes(), detail::Edit::set_bits(1));
  map.update(b.boxes(), detail::Edit::set_bits(2));
  detail::BoxList cells(a.boxes().rank());
  map.visit(map.whole(), [&](const Box& cell, CellMap::Value value) {
    if (keeps((value & 1) != 0, (value & 2) != 0)) cells.push_or_extend(cell);
  });
  detail::mend_cells(cells, std::pmr::new_delete_resource());
  return Region(cells.span());
}

// Compares each box with those of the other list that begin within it along the first axis. Gives
// up, with no answer, where long boxes lie side by side and that would take quadratic time.
std::optional<bool> sweep_for_overlap(BoxSpan a, BoxSpan b) {
  std::size_t steps_left = 16 * (a.size() + b.size());
  while (!a.empty() && !b.empty()) {
    if (b.axes(0)->begin < a.axes(0)->begin) std::swap(a, b);
    const Range* const box = a.axes(0);
    for (std::size_t i = 0; i < b.size() && b.axes(i)->begin < box->end; ++i) {
      if (steps_left-- == 0) return std::nullopt;
      const auto meet = [](Range x, Range y) { return overlaps(x, y); };
      if (std::equal(box + 1, box + a.rank(), b.axes(i) + 1, meet)) return true;
    }
    a = a.subspan(1, a.size() - 1);
  }
  return false;
}

}  // namespace

Box BoxSpan::bounds() const {
  Box around = (*this)[0];
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    Range along = around[axis];
    for (std::size_t i = 1; i < count_; ++i) along = hull(along, axes(i)[axis]);
    around[axis] = along;
  }
  return around;
}

Ranges::Ranges(const Region& region)
    : count_(region.count_),
      rank_(region.rank_),
      members_(region.axes_),
      owner_(region.owner_),
      is_region_(true) {
  if (!owner_) store(local_.claim(rank_), region.bounds_);
}

Region::Region(BoxSpan boxes, detail::AxesOwner owner) : count_(boxes.size()), rank_(boxes.rank()) {
  if (count_ == 0) return;
  bounds_ = rank_ == 1 ? Box(boxes.axes(0)->begin, boxes.axes(count_ - 1)->end) : boxes.bounds();
  if (count_ == 1) return;
  if (owner) {
    owner_ = std::move(owner);
    axes_ = boxes.axes(0);
  } else {
    owner_ = new detail::SharedAxes({boxes.axes(0), boxes.axes(count_)});
    axes_ = owner_->axes.data();
  }
}

Region::Region(const Ranges& ranges) {
  // One box, the usual case, needs no normalising.
  const BoxSpan boxes = ranges.is_packed() ? ranges.packed() : BoxSpan();
  const auto is_proper = [](Range range) { return !range.empty() && range.end <= kByteLimit; };
  const bool is_one_box = boxes.size() == 1 && boxes.rank() > 0 && boxes.rank() <= kMaxRank;
  if (is_one_box && std::all_of(boxes.axes(0), boxes.axes(1), is_proper)) {
    std::copy(boxes.axes(0), boxes.axes(1), &bounds_[0]);
    count_ = 1;
    rank_ = boxes.rank();
  } else {
    *this = Region(ranges, any_array_for(ranges));
  }
}

Region::Region(const Ranges& ranges, const Box& whole) {
  detail::BoxList room;
  const BoxSpan boxes = detail::normal_form(
      ranges, whole, [] { return "the array"; }, room, std::pmr::new_delete_resource());
  const bool is_in_room = boxes.size() > 1 && !room.axes.empty();
  *this = Region(boxes, is_in_room ? new detail::SharedAxes(std::move(room.axes)) : ranges.owner_);
}

Index Region::elements() const {
  Index sum = 0;
  detail::with_rank(rank_, [&](auto rank) {
    const Range* box = boxes().axes(0);
    for (std::size_t i = 0; i < count_; ++i, box += rank) {
      Index product = 1;
      for (std::size_t axis = 0; axis < rank; ++axis) product *= box[axis].end - box[axis].begin;
      sum += product;
    }
  });
  return sum;
}

bool overlaps(const Region& a, const Region& b) {
  if (a.empty() || b.empty()) return false;
  check_ranks(a, b);
  if (!overlaps(a.bounds(), b.bounds())) return false;
  const std::optional<bool> answer = sweep_for_overlap(a.boxes(), b.boxes());
  return answer ? *answer : !intersection(a, b).empty();
}

bool covers(const Region& outer, const Region& inner) {
  if (inner.empty() || outer.empty()) return inner.empty();
  check_ranks(outer, inner);
  if (!covers(outer.bounds(), inner.bounds())) return false;
  return outer.size() == 1 || difference(inner, outer).empty();
}

Region intersection(const Region& a, const Region& b) {
  if (a.empty() || b.empty()) return {};
  check_ranks(a, b);
  if (!overlaps(a.bounds(), b.bounds())) return {};
  if (a.size() == 1 && covers(a.bounds(), b.bounds())) return b;
  if (b.size() == 1 && covers(b.bounds(), a.bounds())) return a;
  if (a.size() == 1 && b.size() == 1) return Region(intersection(a.bounds(), b.bounds()));
  return combined(a, b, [](bool is_in_a, bool is_in_b) { return is_in_a && is_in_b; });
}

Region united(const Region& a, const Region& b) {
  if (a.empty() || b.empty()) return a.empty() ? b : a;
  return combined(a, b, [](bool is_in_a, bool is_in_b) { return is_in_a || is_in_b; });
}

Region difference(const Region& a, const Region& b) {
  if (!overlaps(a, b)) return a;
  if (b.size() == 1 && covers(b.bounds(), a.bounds())) return {};
  return combined(a, b, [](bool is_in_a, bool is_in_b) { return is_in_a && !is_in_b; });
}

bool operator==(const Region& a, const Region& b) {
  return a.bounds() == b.bounds() && a.elements() == b.elements() && covers(a, b);
}

}  // namespace copyplan

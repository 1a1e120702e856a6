#include "cells/normal_form.hpp"

#include <cstring>

#include "cells/cell_map.hpp"
#include "cells/mender.hpp"
#include "common/radix_sort.hpp"

namespace copyplan::detail {
namespace {

// Whether each box begins, along the first axis, where the one before it has ended or later.
bool are_stacked(BoxSpan boxes) {
  for (std::size_t i = 1; i < boxes.size(); ++i) {
    if (boxes.axes(i)->begin < boxes.axes(i - 1)->end) return false;
  }
  return true;
}

// Sorts ranges and merges those that overlap or touch. Returns how many are left.
std::size_t unite(std::span<Range> ranges, std::pmr::memory_resource* memory) {
  std::pmr::vector<Range> spare(memory);
  radix_sort(ranges, spare, &Range::begin);
  std::size_t last = 0;
  for (const Range range : ranges) {
    if (range.begin > ranges[last].end) ranges[++last] = range;
    ranges[last].end = std::max(ranges[last].end, range.end);
  }
  return last + 1;
}

// The one axis along which the boxes differ, if there is no second.
std::optional<std::size_t> only_varying_axis(BoxSpan boxes) {
  const std::size_t rank = boxes.rank();
  std::size_t axis = rank;
  for (std::size_t i = 1; i < boxes.size(); ++i) {
    if (axis == rank) axis = first_difference(boxes.axes(0), boxes.axes(i), rank);
    if (!same_across(boxes.axes(0), boxes.axes(i), rank, axis)) return std::nullopt;
  }
  return axis == rank ? 0 : axis;
}

void unite_along(std::size_t axis, BoxList& boxes, std::pmr::memory_resource* memory) {
  const std::size_t rank = boxes.rank();
  if (rank == 1) return boxes.axes.resize(unite(boxes.axes, memory));
  std::pmr::vector<Range> ranges(boxes.size(), memory);
  for (std::size_t i = 0; i < ranges.size(); ++i) ranges[i] = boxes.axes[i * rank + axis];
  const std::size_t count = unite(ranges, memory);
  for (std::size_t i = 0; i < count; ++i) boxes.axes[i * rank + axis] = ranges[i];
  boxes.axes.resize(count * rank);
}

// Finds the boxes that overlap another, by dividing space until few are left in each part.
class OverlapSearch {
 public:
  OverlapSearch(BoxSpan boxes, std::pmr::memory_resource* memory)
      : overlaps_another(boxes.size(), false, memory),
        partition_(boxes, memory),
        cell_(boxes.bounds()),
        rank_(boxes.rank()) {
    search(partition_.all());
  }

  std::pmr::vector<bool> overlaps_another;

 private:
  void search(Partition::Part part) {
    constexpr std::size_t kFewBoxes = 24;
    const std::span members = partition_.members(part);
    if (std::ranges::all_of(members, [&](std::uint32_t box) { return overlaps_another[box]; }))
      return;
    if (members.size() <= kFewBoxes) return compare_pairs(members);
    if (partition_.find_cover(part, cell_) != nullptr) {
      for (const std::uint32_t box : members) overlaps_another[box] = true;
      return;
    }
    partition_.divide(part, cell_, partition_.choose_plane(part, cell_),
                      [&](bool /*is_above*/, Partition::Part side) { search(side); });
  }

  void compare_pairs(std::span<const std::uint32_t> members) {
    for (std::size_t i = 1; i < members.size(); ++i) {
      const Range* const a = partition_.box(members[i]);
      for (const std::uint32_t other : members.first(i)) {
        const Range* const b = partition_.box(other);
        bool meet = true;
        for (std::size_t axis = 0; axis < rank_; ++axis) {
          meet &= (a[axis].begin < b[axis].end) & (b[axis].begin < a[axis].end);
        }
        if (!meet) continue;
        overlaps_another[members[i]] = true;
        overlaps_another[other] = true;
      }
    }
  }

  Partition partition_;
  Box cell_;
  std::size_t rank_;
};

void sort_by_first_axis(BoxList& boxes, std::pmr::memory_resource* memory) {
  struct Key {
    Index begin;
    std::size_t index;
    auto operator<=>(const Key&) const = default;
  };
  const std::size_t rank = boxes.rank();
  const std::pmr::vector<Range> unsorted(boxes.axes.begin(), boxes.axes.end(), memory);
  std::pmr::vector<Key> keys(boxes.size(), memory);
  for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = {unsorted[i * rank].begin, i};
  std::ranges::sort(keys);
  for (std::size_t i = 0; i < keys.size(); ++i) {
    std::copy_n(&unsorted[keys[i].index * rank], rank, &boxes.axes[i * rank]);
  }
}

// A box that overlaps no other stays as it is. The others are painted on a map, and read back.
void make_disjoint(BoxList& boxes, std::pmr::memory_resource* memory) {
  const std::size_t rank = boxes.rank();
  const OverlapSearch search(boxes.span(), memory);
  std::pmr::vector<Range> tangled(memory);
  std::size_t kept = 0;
  for (std::size_t i = 0; i < search.overlaps_another.size(); ++i) {
    const Range* const box = boxes.span().axes(i);
    if (search.overlaps_another[i]) {
      tangled.insert(tangled.end(), box, box + rank);
    } else {
      std::memmove(&boxes.axes[kept++ * rank], box, rank * sizeof(Range));
    }
  }
  if (tangled.empty()) return;

  const BoxSpan overlapping(tangled.data(), tangled.size() / rank, rank);
  CellMap inside(overlapping.bounds(), memory);
  inside.update(overlapping, Edit::assign(1));
  Mender mender(memory);
  Pieces pieces(memory);
  inside.visit(inside.whole(), [&](const Box& cell, CellMap::Value value) {
    if (value != 0) mender.add(pieces, cell, 0, true);
  });
  mender.mend(pieces);
  boxes.axes.resize(kept * rank);
  for (const Piece& piece : pieces) boxes.push_back(piece.box);
}

}  // namespace

void pack(const Ranges& ranges, const Box& bounds, const std::function<void(const Box&)>& doubt,
          BoxList& room) {
  room.clear(bounds.rank());
  with_rank(bounds.rank(), [&](auto rank) {
    const BoxSpan given = ranges.packed();
    room.axes.reserve(given.size() * rank);
    if (ranges.is_packed() && given.rank() == rank) {
      std::size_t proper = 0;
      while (proper < given.size() && is_proper(given.axes(proper), bounds, rank)) ++proper;
      if (proper == given.size()) return room.append(given);
    }
    ranges.for_each([&](const Box& box) {
      if (box.has(rank) || !is_proper(&box[0], bounds, rank)) return doubt(box);
      for (std::size_t axis = 0; axis < rank; ++axis) room.axes.push_back(box[axis]);
    });
  });
}

void normalise(BoxList& boxes, std::pmr::memory_resource* memory) {
  if (are_stacked(boxes.span())) return;
  const auto axis = boxes.rank() == 1 ? 0 : only_varying_axis(boxes.span());
  if (axis) return unite_along(*axis, boxes, memory);
  make_disjoint(boxes, memory);
  sort_by_first_axis(boxes, memory);
}

void mend_cells(BoxList& cells, std::pmr::memory_resource* memory) {
  if (cells.size() < 2) return;
  if (const auto axis = only_varying_axis(cells.span())) return unite_along(*axis, cells, memory);
  Mender mender(memory);
  Pieces pieces(memory);
  for (const Box& cell : cells.span()) mender.add(pieces, cell, 0, true);
  mender.simplify(pieces);
  cells.clear(cells.rank());
  for (const Piece& piece : pieces) cells.push_back(piece.box);
}

}  // namespace copyplan::detail

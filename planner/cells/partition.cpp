#include "cells/partition.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "common/room.hpp"

namespace copyplan::detail {
namespace {

constexpr std::size_t kMostSampled = 24;

// One box from each of equal stretches of the list. Its place in the stretch varies, so that a list
// which repeats a pattern does not give the same kind of box each time.
std::uint32_t sampled(std::span<const std::uint32_t> members, std::size_t index) {
  if (members.size() <= kMostSampled) return members[index];
  const std::size_t stretch = members.size() / kMostSampled;
  const std::uint64_t scattered = (index + members.size()) * 0x9e3779b97f4a7c15 >> 32;
  return members[index * stretch + (scattered * stretch >> 32)];
}

}  // namespace

Partition::Partition(BoxSpan boxes, std::pmr::memory_resource* memory)
    : boxes_(boxes), stack_(boxes.size(), memory), top_(boxes.size()) {
  std::iota(stack_.begin(), stack_.end(), 0U);
}

const std::uint32_t* Partition::find_cover(Part part, const Box& cell) const {
  for (const std::uint32_t& index : members(part)) {
    const Range* const axes = box(index);
    std::size_t axis = 0;
    while (axis < boxes_.rank() && axes[axis].begin <= cell[axis].begin &&
           cell[axis].end <= axes[axis].end) {
      ++axis;
    }
    if (axis == boxes_.rank()) return &index;
  }
  return nullptr;
}

// Along each axis it tries the faces of the middle box, and judges them on a sample.
Plane Partition::choose_plane(Part part, const Box& cell) const {
  const std::size_t count = std::min(part.size(), kMostSampled);
  std::array<const Range*, kMostSampled> sample;
  for (std::size_t i = 0; i < count; ++i) sample[i] = box(sampled(members(part), i));

  Plane best;
  std::size_t least = ~std::size_t{0};
  for (std::size_t axis = 0; axis < boxes_.rank(); ++axis) {
    const Range room = cell[axis];
    std::array<Index, 2 * kMostSampled> faces;
    std::size_t face_count = 0;
    for (const Range* axes : std::span(sample.data(), count)) {
      faces[face_count] = axes[axis].begin;
      face_count += axes[axis].begin > room.begin;
      faces[face_count] = axes[axis].end;
      face_count += axes[axis].end < room.end;
    }
    if (face_count == 0) continue;
    Index* const middle = faces.data() + face_count / 2;
    std::nth_element(faces.data(), middle, faces.data() + face_count);
    const Index before = face_count > 1 ? *std::max_element(faces.data(), middle) : *middle;
    for (const Index at : {*middle, before}) {
      std::size_t below = 0;
      std::size_t above = 0;
      for (const Range* axes : std::span(sample.data(), count)) {
        below += axes[axis].begin < at;
        above += axes[axis].end > at;
      }
      // A box that is crossed counts on both sides, and the fuller side counts again.
      const std::size_t score = 2 * (below + above) + std::max(below, above);
      if (score < least) {
        least = score;
        best = {axis, at};
      }
    }
  }
  return best;
}

Partition::Part Partition::push_side(Part part, Plane plane, bool is_above) {
  grow_to(stack_, top_ + part.size());
  const std::size_t first = top_;
  std::size_t top = top_;
  for (std::size_t i = part.first; i < part.stop; ++i) {
    const Range range = box(stack_[i])[plane.axis];
    stack_[top] = stack_[i];
    top += is_above ? range.end > plane.at : range.begin < plane.at;
  }
  top_ = top;
  return {first, top};
}

}  // namespace copyplan::detail

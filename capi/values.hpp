#pragma once

// C's plain values as those of C++, and back.

#include "boundary.hpp"
#include "copyplan/planner/layout.hpp"
#include "copyplan/planner/ranges.hpp"
#include "copyplan/planner/topology.hpp"

namespace copyplan::capi {

inline Memory from_c(copyplan_memory memory) {
  const auto kind = enumerator<COPYPLAN_NUMBERED_HOST>(memory.kind, "kind");
  if (kind == COPYPLAN_HOST ? memory.number != 0 : memory.number == Memory::kUnnumbered) {
    detail::invalid("a memory of this kind cannot have the number ", memory.number);
  }
  return kind == COPYPLAN_HOST ? host() : Memory{kind == COPYPLAN_GPU, memory.number};
}

inline Pitch from_c(copyplan_pitch pitch) { return {pitch.row, pitch.plane}; }
inline copyplan_pitch to_c(Pitch pitch) { return {pitch.row, pitch.plane}; }

/// Null gives the box of rank 0, which as a window is the whole array.
inline Box from_c(const copyplan_range* axes, std::size_t rank) {
  Box box;
  for (std::size_t axis = 0; axes != nullptr && axis < rank; ++axis) {
    box[axis] = {axes[axis].begin, axes[axis].end};
  }
  return box;
}

inline copyplan_box to_c(const Box& box) {
  copyplan_box result{};
  for (std::size_t axis = 0; axis < box.rank(); ++axis) {
    result.axes[axis] = {box[axis].begin, box[axis].end};
  }
  return result;
}

/// The caller's list as a container of boxes, read where it lies.
class BoxList {
 public:
  struct Iterator {
    Box operator*() const { return from_c(axes, rank); }
    void operator++() { axes += rank; }
    bool operator==(const Iterator&) const = default;

    const copyplan_range* axes;
    std::size_t rank;
  };

  BoxList(copyplan_ranges list, std::size_t rank, const char* name)
      : axes_(given(list.axes, list.count, name).data()), count_(list.count), rank_(rank) {}

  [[nodiscard]] Iterator begin() const { return {axes_, rank_}; }
  [[nodiscard]] Iterator end() const { return {axes_ + count_ * rank_, rank_}; }

  /// Borrows this object.
  [[nodiscard]] Ranges ranges() const {
    static_assert(sizeof(copyplan_range) == sizeof(Range) &&
                  offsetof(copyplan_range, end) == offsetof(Range, end));
    if (count_ > 1 && rank_ == 1) return std::span(reinterpret_cast<const Range*>(axes_), count_);
    if (count_ > 1) return std::cref(*this);
    return count_ == 1 ? Ranges(*begin()) : Ranges();
  }

 private:
  const copyplan_range* axes_;
  std::size_t count_;
  std::size_t rank_;
};

}  // namespace copyplan::capi

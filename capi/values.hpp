#pragma once

// C's plain values as those of C++, and back.

#include "boundary.hpp"
#include "copyplan/planner/request.hpp"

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

/// Borrows the caller's list.
inline Ranges from_c(copyplan_ranges list, std::size_t rank, const char* name) {
  static_assert(sizeof(copyplan_range) == sizeof(Range) &&
                offsetof(copyplan_range, end) == offsetof(Range, end));
  const copyplan_range* const axes = given(list.axes, list.count, name).data();
  return list.count == 0 ? Ranges()
                         : BoxSpan(reinterpret_cast<const Range*>(axes), list.count, rank);
}

/// Null gives no strides.
inline Strides strides_of(const std::uint64_t* bytes, std::size_t rank) {
  return std::span(bytes, bytes != nullptr ? rank : 0);
}

/// Borrows the list of valid ranges.
inline Replica from_c(const copyplan_replica& replica, std::size_t rank) {
  return {replica.name != nullptr ? replica.name : "",
          from_c(replica.memory),
          from_c(replica.window, rank),
          from_c(replica.valid, rank, "valid"),
          from_c(replica.pitch),
          strides_of(replica.strides, rank)};
}

}  // namespace copyplan::capi

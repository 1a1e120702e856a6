#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "cells/cell_map.hpp"
#include "cells/normal_form.hpp"
#include "copyplan/planner/schedule.hpp"

namespace copyplan::detail {

/// Stands for one directory. Its schedules share it, so no later directory can have its address.
struct Identity {
  std::atomic<std::uint64_t> schedules_planned = 0;
};

/// What stays fixed about a replica while its contents change.
struct Slot {
  Layout layout;
  Topology::Site site;
  bool in_use = false;
  std::uint64_t placement = 0;  ///< `State::placements` just after it was last added or resized.
  std::string name;
};

/// Who holds what: all that the solver reads. A directory keeps one up to date, and a stateless
/// plan fills one for the occasion.
struct State {
  State(const Shape& array, std::pmr::memory_resource* memory)
      : shape(array), sets(memory), holders(array.whole(), memory) {}

  /// Throws unless the replica exists.
  [[nodiscard]] const Slot& slot(ReplicaId id) const {
    if (id >= slots.size() || !slots[id].in_use) [[unlikely]] {
      invalid("there is no replica ", id);
    }
    return slots[id];
  }

  /// The replica as messages name it.
  [[nodiscard]] std::string describe(ReplicaId id) const {
    return slots[id].name.empty() ? text("replica ", id) : text("replica \"", slots[id].name, '"');
  }

  /// Whether a box holds any elements. Throws unless they are in the array.
  [[nodiscard]] bool admit_to_array(const Box& box) const {
    return admit(box, shape.whole(), [] { return "the array"; });
  }

  // A caller's list in `normal_form`. They throw if it leaves the replica's window, or the array.
  BoxSpan in_window(ReplicaId id, const Ranges& ranges, BoxList& room,
                    std::pmr::memory_resource* memory) const {
    const auto name = [&] { return "the window of " + describe(id); };
    return normal_form(ranges, slot(id).layout.window(), name, room, memory);
  }
  BoxSpan in_array(const Ranges& ranges, BoxList& room, std::pmr::memory_resource* memory) const {
    return normal_form(ranges, shape.whole(), [] { return "the array"; }, room, memory);
  }

  Shape shape;
  const Topology* topology = nullptr;
  std::vector<Slot> slots;
  HolderSets sets;
  CellMap holders;
  std::shared_ptr<Identity> identity;  // Null for a stateless plan.
  std::uint64_t epoch = 0;             // Rises whenever a replica may have lost elements.
  std::uint64_t placements = 0;        // Rises whenever a replica is added or resized.
};

inline void check_replica_count(std::size_t count) {
  if (count > kMaxReplicas) {
    fail(ErrorCode::too_large, "an array has at most ", kMaxReplicas, " replicas");
  }
}

/// What committing a schedule does, for the directory that reads it.
struct ScheduleAccess {
  static auto& effect(auto& schedule) { return schedule.effect_; }
  /// The request's ranges.
  static BoxSpan ranges(const Schedule& schedule) {
    const auto& effect = schedule.effect_;
    return {effect.ranges.data(), effect.range_count, schedule.rank_};
  }
  /// Calls `see(replica, ranges)` for each replica that has requested, by ascending id.
  static void for_each_request(const Schedule& schedule, const auto& see) {
    const auto& effect = schedule.effect_;
    if (effect.readers.empty()) see(effect.replica, ranges(schedule));
    std::size_t first = 0;
    for (const auto [replica, end] : effect.readers) {
      see(replica, ranges(schedule).subspan(first, end - first));
      first = end;
    }
  }
};

}  // namespace copyplan::detail

#pragma once

#include <string>
#include <vector>

#include "common/line.hpp"
#include "copyplan/planner/schedule.hpp"
#include "state/holders.hpp"
#include "state/run_map.hpp"

namespace copyplan::detail {

/// What stays fixed about a replica while its contents change.
struct Slot {
  Layout layout;
  Topology::Site site;
  bool in_use = false;
  std::string name;
};

/// Who holds what: all that the solver reads. A directory keeps one up to date, and a stateless
/// plan fills one for the occasion.
struct State {
  State(const Shape& array, std::pmr::memory_resource* memory)
      : shape(array), sets(memory), holders(array.rank(), memory) {}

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

  [[nodiscard]] std::string describe_window(ReplicaId id) const {
    return "the window of " + describe(id);
  }

  /// Whether a box holds any elements. Throws unless they are in the array.
  [[nodiscard]] bool admit_to_array(const Box& box) const {
    return admit(box, shape.whole(), [] { return "the array"; });
  }

  /// Calls `see(box)` for each member that is not empty. Throws if one leaves the window.
  template <class See>
  void for_each_in_window(ReplicaId id, const Ranges& ranges, See see) const {
    const Box& window = slot(id).layout.window();
    ranges.for_each([&](const Box& box) {
      if (admit(box, window, [&] { return describe_window(id); })) see(box);
    });
  }

  /// The same in one dimension, as a line: see `line_of`.
  std::span<const Range> line_in_window(ReplicaId id, const Ranges& ranges, Line& room) const {
    return line_of(ranges, slot(id).layout.window(), [&] { return describe_window(id); }, room);
  }

  Shape shape;
  const Topology* topology = nullptr;
  std::vector<Slot> slots;
  HolderSets sets;
  RunMap holders;
  std::uintptr_t identity = 0;  // Tells directories apart; zero for a stateless plan.
  std::uint64_t epoch = 0;      // Rises whenever a replica may have lost elements.
};

/// Changes the wide sets of a box: all of them or, on failure, none.
template <class Change>
void change_wide_sets(RunMap& map, const Box& box, const Change& change) {
  // Only making a mask can fail, so a trial makes them all first.
  map.visit(box, [&](const Box& /*cell*/, Holders set) {
    if (!HolderSets::is_short(set)) change(set);
  });
  map.transform(box, std::cref(change));
}

/// Adds a replica to the sets that a run map holds over a box.
inline void add_holder(RunMap& map, HolderSets& sets, const Box& box, ReplicaId id) {
  if (!sets.is_wide()) return map.update(box, ~Holders{0}, sets.only(id));
  change_wide_sets(map, box, [&](Holders set) { return sets.with(set, id); });
}

inline void check_replica_count(std::size_t count) {
  if (count > kMaxReplicas) {
    fail(ErrorCode::too_large, "an array has at most ", kMaxReplicas, " replicas");
  }
}

/// The private parts of a schedule, for the planner that writes it and the directory that reads it.
struct ScheduleAccess {
  static auto& effect(auto& schedule) { return schedule.effect_; }
  static auto& copies(Schedule& schedule) { return schedule.copies_; }
  static auto& list(Schedule& schedule) { return schedule.list_; }
  static auto& waits(Schedule& schedule) { return schedule.waits_; }
  static auto& wait_ends(Schedule& schedule) { return schedule.wait_ends_; }

  /// Leaves the schedule without copies or waits, but for those of its list.
  static void keep_only_list(Schedule& schedule) {
    schedule.copies_.clear();
    schedule.waits_.clear();
    schedule.wait_ends_.clear();
  }
  static void clear(Schedule& schedule) {
    keep_only_list(schedule);
    schedule.list_.ranges.clear();
  }

  static void summarise(Schedule& schedule, std::uint64_t bytes, double cost_ns, double finish_ns,
                        bool optimal) {
    schedule.bytes_ = bytes;
    schedule.cost_ns_ = cost_ns;
    schedule.finish_ns_ = finish_ns;
    schedule.optimal_ = optimal;
  }
};

}  // namespace copyplan::detail

#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "copyplan/planner/dependencies.hpp"
#include "copyplan/planner/error.hpp"
#include "copyplan/planner/range_set.hpp"
#include "copyplan/planner/schedule.hpp"

namespace copyplan {

namespace detail {
struct State;
}

struct Scenario;

/// Who holds what of one array, once all committed work has finished.
///
/// Plan, commit, then move the bytes. Const calls, planning included, may run on several threads at
/// once. A call that throws changes nothing.
class Directory {
 public:
  explicit Directory(const Shape& shape, Topology topology = {});
  /// The copy is another directory: it refuses the schedules of this one.
  Directory(const Directory& other);
  Directory& operator=(const Directory& other);
  Directory(Directory&&) noexcept;
  Directory& operator=(Directory&&) noexcept;
  ~Directory();

  /// The new replica joins the holders of its `valid` ranges. It gets the lowest free id.
  ReplicaId add_replica(const Replica& replica);
  /// Forgets a replica. Refused while it is the only holder of anything: evict or discard first.
  void drop(ReplicaId replica);
  /// Gives a replica another window; it keeps what it holds inside both. Refused as `drop` is.
  void resize(ReplicaId replica, const Box& window, Pitch pitch = {});
  /// The same, for a layout with any strides.
  void set_layout(ReplicaId replica, const Layout& layout);

  /// Plans with scratch memory of its own. A `Planner` keeps that memory between calls.
  [[nodiscard]] Schedule plan(const Request& request, const Options& options = {}) const;

  /// Records a schedule's effect, before any byte moves. Refuses one that was planned before the
  /// latest write, overwrite, evict, discard, drop, resize or retract.
  void commit(const Schedule& schedule);

  /// The same, for a caller that orders its work by tags. `out` gets the earlier tags that the
  /// copies and the access must follow, and later steps will follow this tag until it is retired.
  /// Changes without a tag follow nothing, and nothing follows them. Work under one tag runs in the
  /// order of its commits, so a tag may be listed for itself.
  void commit(const Schedule& schedule, Tag tag, Dependencies& out);
  /// What that would give, without committing.
  void find_dependencies(const Schedule& schedule, Dependencies& out) const;
  /// The schedule with each copy cut wherever the tag that last wrote its source changes, so that
  /// each part can start as soon as its own producer has finished. The parts may exceed the caps on
  /// copies and ranges. Commit it in place of the schedule.
  [[nodiscard]] Schedule cut_at_producers(const Schedule& schedule) const;
  /// Says that the work of a tag, or of all tags up to one, has finished. Time and memory follow
  /// the tags that are not retired.
  void retire(Tag tag);
  void retire_through(Tag tag);

  /// Takes back a committed schedule whose copies failed or never ran. No destination then holds
  /// what they were to write, and whoever lost elements by it holds them again. Elements that have
  /// been written since are left alone. Retract the later schedules that depend on it first, newest
  /// first. Refuses one that is not committed, or whose destination was dropped or resized.
  ///
  /// A directory remembers its latest 1,024 changes, or as many as have 65,536 ranges in all.
  void retract(const Schedule& schedule);

  /// Throws unless the schedule was planned from this directory, and the replicas that it copies
  /// between have not been dropped or resized since.
  void check_placement(const Schedule& schedule) const;

  /// Plan and commit in one call, for the two operations that copy nothing.
  void overwrite(ReplicaId replica, const Ranges& ranges);
  void discard(ReplicaId replica, const Ranges& ranges);

  /// Records that a replica holds the current value of these ranges, by copies of your own.
  void mark_valid(ReplicaId replica, const Ranges& ranges);

  [[nodiscard]] const Shape& shape() const;
  [[nodiscard]] const Topology& topology() const;
  [[nodiscard]] std::vector<ReplicaId> replicas() const;
  [[nodiscard]] const std::string& name(ReplicaId replica) const;
  [[nodiscard]] Memory memory(ReplicaId replica) const;
  [[nodiscard]] const Layout& layout(ReplicaId replica) const;
  [[nodiscard]] const Box& window(ReplicaId replica) const { return layout(replica).window(); }

  /// Whether the replica holds all of the ranges.
  [[nodiscard]] bool holds(ReplicaId replica, const Ranges& ranges) const;
  /// The replicas that hold all of the box.
  [[nodiscard]] std::vector<ReplicaId> holders(const Box& box) const;
  /// What a replica holds, and what of its window it does not, in one dimension.
  [[nodiscard]] RangeSet valid(ReplicaId replica) const;
  [[nodiscard]] RangeSet stale(ReplicaId replica) const;
  /// What a replica holds, in any number of dimensions: as a region, and as a list of its boxes.
  [[nodiscard]] Region valid_region(ReplicaId replica) const;
  [[nodiscard]] std::vector<Box> valid_boxes(ReplicaId replica) const;
  /// All replicas by id, with what they hold of a box, by default the whole array. A dropped one
  /// has an empty window.
  [[nodiscard]] std::vector<Replica> snapshot(const Box& within = {}) const;

  /// Cuts a box into cells with constant holders, and shows each with its holders. The cells
  /// ascend in one dimension, and come in no set order in more.
  using CellVisitor = std::function<void(const Box& cell, std::span<const ReplicaId> holders)>;
  void for_each_cell(const Box& box, const CellVisitor& see) const;

  /// From now on, keeps all that changes the directory as the steps of a scenario. It replays to
  /// the same schedules, if each was committed before the next was planned.
  void start_recording();
  void stop_recording();  ///< Forgets what was recorded.
  [[nodiscard]] bool is_recording() const;
  [[nodiscard]] Scenario recording() const;

 private:
  friend class Planner;
  [[nodiscard]] const detail::State& state() const;

  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace copyplan

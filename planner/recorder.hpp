#pragma once

#include "copyplan/planner/scenario.hpp"

namespace copyplan::detail {

/// A step that borrows none of its ranges.
std::shared_ptr<const Step> own_step(std::span<const Request> requests, bool together,
                                     const Options& options);

/// Keeps a directory's changes as a scenario. A scenario's replica stands for an id: it has an
/// empty window while the id is free, and is placed anew whenever no other step says what happened.
///
/// It is told after the change, so it must not throw. If memory runs out, `scenario` does.
class Recorder {
 public:
  explicit Recorder(const Directory& directory);

  /// `step` is null if the schedule was planned before the recording began.
  void note_commit(const Directory& directory, const Step* step, std::optional<Tag> tag) noexcept;
  /// The next step that is committed will retire them.
  void note_retired(std::span<const Tag> tags) noexcept;
  void note_request(ReplicaId replica, const Ranges& ranges, Operation op) noexcept;
  void note_replica(const Directory& directory, ReplicaId id) noexcept;
  void note_all_replicas(const Directory& directory) noexcept;
  void note_drop(ReplicaId id) noexcept;

  [[nodiscard]] const Scenario& scenario() const;

 private:
  template <class Change>
  void note(Change change) noexcept;
  [[nodiscard]] Replica absent() const;

  Scenario scenario_;
  std::vector<Tag> retired_;
  bool is_whole_ = true;
};

}  // namespace copyplan::detail

#pragma once

#include "cells/box_list.hpp"
#include "common/uses.hpp"
#include "copyplan/planner/dependencies.hpp"
#include "state/state.hpp"

namespace copyplan::detail {

/// The work that was committed with a tag and is not yet retired, by the replicas that it uses.
class TagLog {
 public:
  /// What a schedule must follow, if it is committed next.
  void find_dependencies(const Schedule& schedule, Dependencies& out) const;

  /// Finds the uses of a schedule and makes room for them, so that `add_prepared` cannot fail.
  void prepare(const Schedule& schedule, std::size_t replicas);
  void add_prepared(Tag tag) noexcept;

  /// Forgets the tags from `first` to `last`, both included.
  void retire(Tag first, Tag last) noexcept;
  /// Those of them that are not retired yet, ascending.
  [[nodiscard]] std::vector<Tag> live_tags(Tag first, Tag last) const;
  /// The replica's storage is gone.
  void forget(ReplicaId replica) noexcept;

  [[nodiscard]] const Uses<Tag>& uses_of(ReplicaId replica) const {
    return replica < uses_.size() ? uses_[replica] : none_;
  }

 private:
  struct Touch {
    ReplicaId replica;
    bool writes;
    BoxSpan boxes;
  };
  struct Prepared {
    ReplicaId replica;
    bool writes;
    Region region;
  };
  struct Visit {
    Tag tag;
    ReplicaId replica;
  };

  void add_rivals(ReplicaId replica, bool writes, const Box& box, std::vector<Tag>& out) const;
  void prepare_touches();

  std::vector<Uses<Tag>> uses_;  // By replica.
  Uses<Tag> none_;
  // The replicas that each tag uses, by ascending tag. Those before `first_visit_` are retired.
  std::vector<Visit> visits_;
  std::size_t first_visit_ = 0;
  std::vector<Touch> touches_;
  BoxList joined_;
  std::vector<Prepared> prepared_;
};

/// The schedule with each copy cut wherever the latest writer of its source changes.
Schedule cut_at_producers(const Schedule& schedule, const State& state, const TagLog& log);

}  // namespace copyplan::detail

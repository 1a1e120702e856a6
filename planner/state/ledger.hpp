#pragma once

#include "state/journal.hpp"

namespace copyplan::detail {

/// Makes every change to a directory's holders: all of it or, if it throws, none.
class Ledger {
 public:
  explicit Ledger(State& state) : state_(state), journal_(state.shape.rank()) {}

  /// Gives the ranges to a replica with `read`, to it alone with `overwrite`, and takes them from
  /// it with `discard`.
  void change(Operation op, ReplicaId replica, BoxSpan ranges);
  /// The schedule is this directory's, and is not stale.
  void commit(const Schedule& schedule);
  /// The schedule is this directory's.
  void retract(const Schedule& schedule);

  /// Makes room for more than 64 replicas.
  void widen();

 private:
  Edit edit_for(Operation op, ReplicaId replica) {
    switch (op) {
      case Operation::read: return Edit::gain(state_.sets, replica);
      case Operation::write:
      case Operation::overwrite: return Edit::assign(state_.sets.only(replica));
      default: return Edit::lose(state_.sets, replica);
    }
  }
  void apply_copies(const Schedule& schedule);
  void list_gains(const Schedule& schedule, BoxList& room, std::vector<CellMap::Change>& out);
  void free_unused_sets();

  State& state_;
  Journal journal_;
  std::size_t chunks_before_freeing_ = 0;
};

}  // namespace copyplan::detail

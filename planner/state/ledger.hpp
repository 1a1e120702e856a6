#pragma once

#include <span>
#include <vector>

#include "state/state.hpp"

namespace copyplan::detail {

/// One change to who holds a box.
struct Change {
  enum Kind : std::uint8_t {
    gain,     ///< The replica joins the holders.
    lose,     ///< It leaves them.
    own,      ///< It becomes the only holder.
    restore,  ///< The holders become `holders`.
  };

  Box box;
  Kind kind;
  ReplicaId replica = 0;
  Holders holders = 0;
};

/// Changes a state's holders: all of a list of changes or, when memory runs out, none.
class Ledger {
 public:
  explicit Ledger(State& state) : state_(state) {}

  void apply(const Box& box, Change::Kind kind, ReplicaId replica) {
    if (state_.sets.is_wide() && kind != Change::own) return apply_wide({box, kind, replica});
    const Holders bit = state_.sets.only(replica);
    state_.holders.update(box, kind == Change::own ? 0 : ~bit, kind == Change::lose ? 0 : bit);
  }
  /// The boxes are disjoint and, in one dimension, ascending.
  void apply(std::span<const Box> boxes, Change::Kind kind, ReplicaId replica) {
    boxes.size() == 1 ? apply(boxes[0], kind, replica) : apply_many(boxes, kind, replica);
  }
  void apply(std::span<const Range> line, Change::Kind kind, ReplicaId replica);
  void apply(std::span<const Change> changes);

  /// Makes room for more than 64 replicas.
  void widen();

  /// The changes that would undo the latest write or evict. Their holders are kept alive.
  std::vector<Change> undo;

 private:
  void apply_many(std::span<const Box> boxes, Change::Kind kind, ReplicaId replica);
  void apply_each(auto boxes, Change::Kind kind, ReplicaId replica);
  void apply_wide(const Change& change);
  Holders changed(Holders set, const Change& change);
  void free_unused_sets();

  State& state_;
  std::size_t sets_before_freeing_ = 0;
};

}  // namespace copyplan::detail

#pragma once

#include "state/roster.hpp"
#include "state/state.hpp"

namespace copyplan::detail {

/// The replicas that a step's copies may read, as `Options::sources` lists them.
class Senders {
 public:
  /// Throws if one does not exist.
  void load(const State& state, const Options& options) {
    is_limited_ = options.sources.has_value();
    if (!is_limited_) return;
    listed_.clear(state.slots.size());
    for (const ReplicaId id : *options.sources) {
      static_cast<void>(state.slot(id));
      listed_.insert(id);
    }
  }

  [[nodiscard]] bool allows(ReplicaId id) const { return !is_limited_ || listed_.contains(id); }

 private:
  bool is_limited_ = false;
  Roster listed_;
};

}  // namespace copyplan::detail

#pragma once

#include <algorithm>
#include <vector>

#include "solver/sources.hpp"

namespace copyplan::detail {

/// The model of time: a memory sends one copy and receives one copy at a time.
class Ports {
 public:
  struct Port {
    Cost sent = 0;  ///< When all that it sends so far has ended.
    Cost received = 0;
  };

  /// Numbers the memories of a state's replicas.
  void load(const State& state) {
    memories_.clear();
    for (const Slot& slot : state.slots) {
      if (slot.in_use && !slot.layout.window().empty()) memories_.push_back(slot.site.memory);
    }
    std::ranges::sort(memories_);
    memories_.erase(std::ranges::unique(memories_).begin(), memories_.end());
    numbers_.clear();
    for (const Slot& slot : state.slots) {
      const auto found = std::ranges::lower_bound(memories_, slot.site.memory);
      numbers_.push_back(static_cast<std::size_t>(found - memories_.begin()));
    }
  }

  void reset() { ports_.assign(size(), {}); }
  [[nodiscard]] std::size_t size() const { return memories_.size(); }
  [[nodiscard]] std::size_t number(ReplicaId id) const { return numbers_[id]; }
  Port& of(ReplicaId id) { return ports_[numbers_[id]]; }

 private:
  std::vector<Memory> memories_;
  std::vector<std::size_t> numbers_;
  std::vector<Port> ports_;
};

}  // namespace copyplan::detail

#pragma once

#include <queue>
#include <vector>

#include "copyplan/planner/schedule.hpp"

namespace copyplan::detail::verifier {

/// Tells which copies wait for which. Questions about one later copy share their search, so ask
/// them together. Only copies whose waits point backwards may be asked about.
class Waits {
 public:
  explicit Waits(const Schedule& schedule) : schedule_(schedule), reached_from_(schedule.size()) {
    for (const CopyGroup& group : schedule.groups()) {
      rounds_.insert(rounds_.end(), group.boxes.size(), group.round);
    }
  }

  bool is_ordered(std::size_t earlier, std::size_t later) {
    if (rounds_[earlier] < rounds_[later]) return true;
    if (later != later_) {
      later_ = later;
      ++search_;
      frontier_ = {};
      frontier_.push(later);
    }
    while (reached_from_[earlier] != search_ && !frontier_.empty() && frontier_.top() > earlier) {
      const std::size_t copy = frontier_.top();
      frontier_.pop();
      for (const std::uint32_t awaited : schedule_.after(copy)) {
        if (std::exchange(reached_from_[awaited], search_) != search_) frontier_.push(awaited);
      }
    }
    return reached_from_[earlier] == search_;
  }

 private:
  const Schedule& schedule_;
  std::vector<std::uint32_t> rounds_;
  std::vector<std::size_t> reached_from_;  // For each copy, the latest search that reached it.
  std::size_t search_ = 0;
  std::size_t later_ = SIZE_MAX;
  std::priority_queue<std::size_t> frontier_;  // Reached, but their own waits are not yet.
};

}  // namespace copyplan::detail::verifier

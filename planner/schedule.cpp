#include "copyplan/planner/schedule.hpp"

namespace copyplan {

void Schedule::add(const Copy& copy, std::span<const std::uint32_t> after) {
  const auto make_room = [](auto& list, std::size_t size) {
    if (size > list.capacity()) list.reserve(std::max(size, 2 * list.capacity()));
  };
  make_room(copies_, size() + 1);
  if (!after.empty()) {
    make_room(wait_ends_, size() + 1);
    make_room(waits_, waits_.size() + after.size());
    wait_ends_.resize(size(), waits_.size());
    waits_.insert(waits_.end(), after.begin(), after.end());
    wait_ends_.push_back(waits_.size());
  }
  copies_.push_back(copy);
  bytes_ += copy.bytes;
  optimal_ = false;
  effect_.directory = 0;
}

}  // namespace copyplan

#include "copyplan/planner/schedule.hpp"

#include <algorithm>

namespace copyplan {

std::ranges::subrange<CopyIterator> Schedule::round(std::uint32_t number) const {
  const auto indices = std::views::iota(std::size_t{0}, size());
  const auto found = std::ranges::equal_range(indices, number, {},
                                              [&](std::size_t i) { return (*this)[i].round; });
  const auto at = [&](auto place) {
    return CopyIterator(*this, static_cast<std::size_t>(place - indices.begin()));
  };
  return {at(found.begin()), at(found.end())};
}

std::span<const Copy> Schedule::as_array(std::vector<Copy>& room) const {
  if (list() == nullptr) return copies_;
  room.reserve(size());
  room.clear();
  for (const Range range : list_.ranges) room.push_back(list_.copy_of(range));
  return room;
}

bool Schedule::operator==(const Schedule& other) const {
  return std::ranges::equal(*this, other) && waits_ == other.waits_ &&
         wait_ends_ == other.wait_ends_;
}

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
  static_cast<void>(as_array(copies_));  // Spells out a list.
  list_.ranges.clear();
  copies_.push_back(copy);
  bytes_ += copy.bytes;
  optimal_ = false;
  effect_.directory = 0;
}

}  // namespace copyplan

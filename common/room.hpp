#pragma once

#include <algorithm>
#include <cstddef>

// Both grow a list geometrically, so that one which is reused soon stops allocating.

namespace copyplan::detail {

/// Afterwards the list can hold `size` items without allocating.
template <class List>
void make_room(List& list, std::size_t size) {
  if (size > list.capacity()) [[unlikely]] {
    list.reserve(std::max(size, list.capacity() + list.capacity() / 2));
  }
}

/// Afterwards the list has at least `size` items.
template <class List>
void grow_to(List& list, std::size_t size) {
  if (size > list.size()) [[unlikely]] {
    make_room(list, size);
    list.resize(size);
  }
}

}  // namespace copyplan::detail

#pragma once

#include <span>
#include <utility>

namespace copyplan::detail {

/// Sorts a handful of items by a key. It is stable, and allocates nothing.
template <class Item, class Key>
void sort_few(std::span<Item> items, Key key) {
  for (std::size_t sorted = 1; sorted < items.size(); ++sorted) {
    for (std::size_t i = sorted; i > 0 && key(items[i]) < key(items[i - 1]); --i) {
      std::swap(items[i], items[i - 1]);
    }
  }
}

}  // namespace copyplan::detail

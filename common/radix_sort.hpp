#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

namespace copyplan::detail {

/// Sorts by a 64-bit key, in as many passes as the bits that differ need. Offsets differ
/// in few bits, where this is several times faster than a comparison sort, and it reuses `spare`.
template <class Item, class Allocator, class Key>
void radix_sort(std::span<Item> items, std::vector<Item, Allocator>& spare, Key key) {
  constexpr std::size_t kFewItems = 96;
  constexpr int kMaxDigit = 12;
  if (std::ranges::is_sorted(items, {}, key)) return;
  if (items.size() <= kFewItems) return void(std::ranges::sort(items, {}, key));

  std::uint64_t differing = 0;
  for (const Item& item : items) differing |= std::invoke(key, item) ^ std::invoke(key, items[0]);
  const int bits = static_cast<int>(std::bit_width(differing)) - std::countr_zero(differing);
  const int longest = std::min(kMaxDigit, static_cast<int>(std::bit_width(items.size())));
  const int passes = (bits + longest - 1) / longest;
  const int digit = (bits + passes - 1) / passes;
  const std::size_t buckets = std::size_t{1} << digit;

  if (spare.size() < items.size()) spare.resize(items.size());
  std::span<Item> from = items;
  std::span<Item> to = std::span(spare).first(items.size());
  std::array<std::size_t, 1 << kMaxDigit> starts;
  for (; differing != 0; std::swap(from, to)) {
    const int shift = std::countr_zero(differing);
    const auto bucket = [&](const Item& item) {
      return std::invoke(key, item) >> shift & (buckets - 1);
    };
    std::fill_n(starts.begin(), buckets, 0);
    for (const Item& item : from) ++starts[bucket(item)];
    std::exclusive_scan(starts.begin(), starts.begin() + buckets, starts.begin(), std::size_t{0});
    for (const Item& item : from) to[starts[bucket(item)]++] = item;
    differing &= ~((buckets - 1) << shift);
  }
  if (from.data() != items.data()) std::ranges::copy(from, items.begin());
}

}  // namespace copyplan::detail

#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace copyplan::detail {

/// Finds the numbers that repeat in a list, without sorting it. Once warm it allocates nothing.
class Repeats {
 public:
  /// Calls `see(position, is_last)` for each position from the last to the first. `is_last` says
  /// that no later position has the same `number_at(position)`. All numbers are below `limit`.
  template <class NumberAt, class See>
  void visit(std::uint64_t count, std::uint64_t limit, NumberAt number_at, See see) {
    constexpr std::uint64_t kMostBitsPerNumber = 512;
    if (limit / kMostBitsPerNumber <= count) {
      visit_with_bitmap(count, limit, number_at, see);
    } else {
      visit_with_hash_table(count, number_at, see);
    }
  }

  template <class NumberAt>
  [[nodiscard]] bool any(std::uint64_t count, std::uint64_t limit, NumberAt number_at) {
    bool all_differ = true;
    visit(count, limit, number_at, [&](std::uint64_t, bool is_last) { all_differ &= is_last; });
    return !all_differ;
  }

 private:
  template <class NumberAt, class See>
  void visit_with_bitmap(std::uint64_t count, std::uint64_t limit, NumberAt number_at, See& see) {
    words_.assign(limit / 64 + 1, 0);
    std::uint64_t* const words = words_.data();
    for (std::uint64_t position = count; position-- > 0;) {
      const std::uint64_t number = number_at(position);
      const std::uint64_t bit = std::uint64_t{1} << number % 64;
      const std::uint64_t word = words[number / 64];
      words[number / 64] = word | bit;
      see(position, (word & bit) == 0);
    }
  }

  // A slot holds its number plus one. Few slots are used, so that a probe seldom has to go on.
  template <class NumberAt, class See>
  void visit_with_hash_table(std::uint64_t count, NumberAt number_at, See& see) {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    const int bits = static_cast<int>(std::bit_width(4 * count + 1));
    words_.assign(std::uint64_t{1} << bits, 0);
    std::uint64_t* const slots = words_.data();
    const std::uint64_t mask = words_.size() - 1;
    for (std::uint64_t position = count; position-- > 0;) {
      const std::uint64_t key = number_at(position) + 1;
      std::uint64_t slot = key * kGoldenRatio >> (64 - bits);
      while (slots[slot] != 0 && slots[slot] != key) slot = (slot + 1) & mask;
      see(position, slots[slot] == 0);
      slots[slot] = key;
    }
  }

  std::vector<std::uint64_t> words_;
};

}  // namespace copyplan::detail

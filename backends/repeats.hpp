#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "host/processor.hpp"

namespace copyplan::detail {

/// Finds the numbers that repeat in a list, without sorting it. Once warm it allocates nothing.
class Repeats {
 public:
  /// Calls `see(position, is_last)` for each position from the last to the first. `is_last` says
  /// that no later position has the same `number_at(position)`. All numbers are below `limit`.
  template <class NumberAt, class See>
  void visit(std::uint64_t count, std::uint64_t limit, NumberAt number_at, See see) {
    if (limit / kMostBitsPerNumber <= count) {
      visit_with_bitmap(count, limit, number_at, see);
    } else {
      visit_with_hash_table(count, number_at, see);
    }
  }

  /// Whether any number repeats. It calls `number_at` once for each position.
  template <class NumberAt>
  [[nodiscard]] bool any(std::uint64_t count, std::uint64_t limit, NumberAt number_at) {
    return vectorised([=, this] { return find_any(count, limit, number_at); });
  }

 private:
  static constexpr std::uint64_t kMostBitsPerNumber = 512;
  static constexpr std::uint64_t kFilterBitsPerNumber = 32;
  static constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

  template <class NumberAt>
  bool find_any(std::uint64_t count, std::uint64_t limit, NumberAt number_at) {
    bool all_differ = true;
    const auto see = [&](std::uint64_t /*position*/, bool is_last) { all_differ &= is_last; };
    if (limit / kFilterBitsPerNumber <= 2 * count) {
      visit_with_bitmap(count, limit, number_at, see);
    } else {
      const std::uint64_t suspects = keep_suspects(count, number_at);
      visit_with_hash_table(suspects, [&](std::uint64_t i) { return numbers_[i]; }, see);
    }
    return !all_differ;
  }

  // Leaves at the front of `numbers_` the few whose hashes repeat, and returns how many they are.
  // Bitmaps of the hashes fit a nearer cache than one of the numbers would.
  template <class NumberAt>
  std::uint64_t keep_suspects(std::uint64_t count, NumberAt number_at) {
    const int bits = static_cast<int>(std::bit_width(kFilterBitsPerNumber * count | 64));
    const std::uint64_t size = std::uint64_t{1} << (bits - 6);
    words_.assign(size + size / 8 + 1, 0);
    if (numbers_.size() < count) numbers_.resize(count);
    std::uint64_t* const numbers = numbers_.data();
    std::uint64_t* const seen = words_.data();
    std::uint64_t* const seen_twice = seen + size;  // A bit stands for eight hashes.
    for (std::uint64_t i = 0; i < count; ++i) {
      const std::uint64_t number = number_at(i);
      const std::uint64_t hash = hash_of(number) >> (64 - bits);
      numbers[i] = number;
      if ((seen[hash / 64] >> hash % 64 & 1) != 0) [[unlikely]] {
        seen_twice[hash / 512] |= std::uint64_t{1} << hash / 8 % 64;
      }
      seen[hash / 64] |= std::uint64_t{1} << hash % 64;
    }
    std::uint64_t suspects = 0;
    for (std::uint64_t i = 0; i < count; ++i) {
      const std::uint64_t number = numbers[i];
      const std::uint64_t hash = hash_of(number) >> (64 - bits);
      numbers[suspects] = number;
      suspects += seen_twice[hash / 512] >> hash / 8 % 64 & 1;
    }
    return suspects;
  }

  static std::uint64_t hash_of(std::uint64_t number) { return number * kGoldenRatio; }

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
    const int bits = static_cast<int>(std::bit_width(3 * count + 1));
    words_.assign(std::uint64_t{1} << bits, 0);
    std::uint64_t* const slots = words_.data();
    const std::uint64_t mask = words_.size() - 1;
    for (std::uint64_t position = count; position-- > 0;) {
      const std::uint64_t key = number_at(position) + 1;
      std::uint64_t slot = hash_of(key) >> (64 - bits);
      while (slots[slot] != 0 && slots[slot] != key) slot = (slot + 1) & mask;
      see(position, slots[slot] == 0);
      slots[slot] = key;
    }
  }

  std::vector<std::uint64_t> words_;
  std::vector<std::uint64_t> numbers_;
};

}  // namespace copyplan::detail

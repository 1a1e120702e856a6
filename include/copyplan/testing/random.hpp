#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <span>

namespace copyplan::testing {

/// SplitMix64. Unlike the standard distributions, it gives the same numbers with every library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}
  /// Its choices follow the script, which it borrows, until that ends. A fuzzer steers it so.
  explicit Random(std::span<const std::uint8_t> script) : state_(script.size()), script_(script) {}

  [[nodiscard]] bool has_script() const { return !script_.empty(); }

  std::uint64_t operator()() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }
  std::uint64_t below(std::uint64_t count) {
    if (script_.empty()) return (*this)() % count;
    std::uint64_t value = 0;
    for (std::uint64_t left = count - 1; left > 0 && has_script(); left >>= 8) {
      value = value << 8 | script_.front();
      script_ = script_.subspan(1);
    }
    return value % count;
  }
  /// Both ends included.
  std::uint64_t between(std::uint64_t least, std::uint64_t most) {
    return least + below(most - least + 1);
  }
  bool percent(std::uint64_t chance) { return below(100) < chance; }

  template <class Item>
  Item pick(std::initializer_list<Item> items) {
    return items.begin()[below(items.size())];
  }
  template <class List>
  void shuffle(List& list) {
    for (std::size_t i = list.size(); i > 1; --i) std::swap(list[i - 1], list[below(i)]);
  }
  void fill(std::span<std::byte> bytes) {
    for (std::size_t at = 0; at < bytes.size(); at += 8) {
      const std::uint64_t word = (*this)();
      bytes.size() - at >= 8 ? std::memcpy(&bytes[at], &word, 8)
                             : std::memcpy(&bytes[at], &word, bytes.size() - at);
    }
  }

 private:
  std::uint64_t state_;
  std::span<const std::uint8_t> script_;
};

}  // namespace copyplan::testing

#pragma once

#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

namespace copyplan::detail {

/// Stands for no item, in lists whose items are numbered.
inline constexpr std::uint32_t kNone = ~std::uint32_t{0};

/// The number that the next item of a list will get.
inline std::uint32_t next_number(const auto& list) {
  return static_cast<std::uint32_t>(list.size());
}

/// Numbered items, listed by a small key. Each list ascends.
class Buckets {
 public:
  /// Lists the items from 0 up to `count`. `key_of(item)` is less than `keys`.
  template <class KeyOf>
  void fill(std::size_t keys, std::size_t count, KeyOf key_of) {
    starts_.assign(keys + 1, 0);
    for (std::uint32_t item = 0; item < count; ++item) ++starts_[key_of(item)];
    std::inclusive_scan(starts_.begin(), starts_.end(), starts_.begin());
    items_.resize(count);
    for (std::uint32_t item = next_number(items_); item-- > 0;) {
      items_[--starts_[key_of(item)]] = item;
    }
  }

  std::span<std::uint32_t> operator[](std::size_t key) {
    return std::span(items_).subspan(starts_[key], starts_[key + 1] - starts_[key]);
  }
  /// How many items have a lower key.
  [[nodiscard]] std::uint32_t start(std::size_t key) const { return starts_[key]; }
  /// All lists, one after another.
  std::span<std::uint32_t> all() { return items_; }

 private:
  std::vector<std::uint32_t> starts_;
  std::vector<std::uint32_t> items_;
};

}  // namespace copyplan::detail

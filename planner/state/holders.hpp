#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <unordered_set>

#include "copyplan/planner/request.hpp"

namespace copyplan::detail {

/// A set of replicas in one word, which only a `HolderSets` can read. Zero is the empty set.
using Holders = std::uint64_t;

/// The algebra of `Holders`. With up to 64 replicas a set is its own bit mask. With more it is the
/// address of a shared, immutable mask, so that runs stay small and equal sets stay equal words.
/// One `HolderSets` can read the sets of another.
class HolderSets {
 public:
  static constexpr std::size_t kNarrowLimit = 64;
  using Mask = std::array<std::uint64_t, kMaxReplicas / 64>;

  explicit HolderSets(std::pmr::memory_resource* memory) : masks_(memory) {}

  [[nodiscard]] bool is_wide() const { return is_wide_; }
  void set_wide(bool is_wide) { is_wide_ = is_wide; }
  /// Forgets all sets.
  void reset(bool is_wide) {
    if (!masks_.empty()) masks_.clear();
    set_wide(is_wide);
  }

  [[nodiscard]] std::span<const std::uint64_t> words(const Holders& set) const {
    if (!is_wide_) return {&set, 1};
    return set == 0 ? std::span<const std::uint64_t>() : *std::bit_cast<const Mask*>(set);
  }

  [[nodiscard]] bool contains(Holders set, ReplicaId id) const {
    if (is_wide_ && set != 0) set = words(set)[id / 64];
    return (set >> (id % 64) & 1) != 0;
  }

  /// Calls `see(id)` in ascending order.
  template <class See>
  void for_each(Holders set, See see) const {
    if (!is_wide_) [[likely]] {
      for (; set != 0; set &= set - 1) see(static_cast<ReplicaId>(std::countr_zero(set)));
      return;
    }
    ReplicaId base = 0;
    for (std::uint64_t word : words(set)) {
      for (; word != 0; word &= word - 1)
        see(base + static_cast<ReplicaId>(std::countr_zero(word)));
      base += 64;
    }
  }

  Holders only(ReplicaId id) { return is_wide_ ? with(0, id) : bit(id); }
  Holders with(Holders set, ReplicaId id) {
    return is_wide_ ? changed(set, id, true) : set | bit(id);
  }
  Holders without(Holders set, ReplicaId id) {
    return is_wide_ ? changed(set, id, false) : set & ~bit(id);
  }
  Holders common(Holders a, Holders b) {
    return is_wide_ && a != b ? combined(a, b, false) : a & b;
  }
  Holders united(Holders a, Holders b) {
    return is_wide_ && a != b && a != 0 && b != 0 ? combined(a, b, true) : a | b;
  }

  /// The wide set with these words.
  Holders intern(const Mask& mask);

  /// How many wide sets are stored.
  [[nodiscard]] std::size_t size() const { return masks_.size(); }
  /// Frees the wide sets that are not in `used`.
  void keep_only(const std::unordered_set<Holders>& used);

 private:
  struct Hash {
    std::size_t operator()(const Mask& mask) const;
  };

  static Holders bit(ReplicaId id) { return Holders{1} << (id % 64); }
  [[nodiscard]] Mask mask_of(Holders set) const;
  Holders changed(Holders set, ReplicaId id, bool member);
  Holders combined(Holders a, Holders b, bool unite);

  bool is_wide_ = false;
  std::pmr::unordered_set<Mask, Hash> masks_;
};

}  // namespace copyplan::detail

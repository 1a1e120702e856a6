#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <memory_resource>
#include <unordered_set>

#include "copyplan/planner/request.hpp"

namespace copyplan::detail {

/// A set of replicas in one word, which only a `HolderSets` can read. Zero is the empty set.
using Holders = std::uint64_t;

/// The algebra of `Holders`. With up to 64 replicas a set is its own bit mask. With more it is
/// wide: a packed list of up to five ids or, for a larger set, the address of a shared, immutable
/// mask. So runs stay small, cost follows the holders present, and equal sets are equal words.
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

  [[nodiscard]] bool contains(Holders set, ReplicaId id) const {
    if (is_wide_ && is_list(set)) {
      for (set >>= 1; set != 0; set >>= kIdBits) {
        if ((set & kIdMask) == id + 1) return true;
      }
      return false;
    }
    return ((is_wide_ ? shared(set)[id / 64] : set) & bit(id)) != 0;
  }

  /// Calls `see(id)` in ascending order.
  template <class See>
  void for_each(Holders set, See see) const {
    if (!is_wide_) [[likely]] {
      for_each_bit(set, 0, see);
    } else if (is_list(set)) {
      for (set >>= 1; set != 0; set >>= kIdBits) see(static_cast<ReplicaId>(set & kIdMask) - 1);
    } else {
      for (ReplicaId i = 0; i < std::tuple_size_v<Mask>; ++i)
        for_each_bit(shared(set)[i], 64 * i, see);
    }
  }

  [[nodiscard]] Holders only(ReplicaId id) const {
    return is_wide_ ? (id + Holders{1}) << 1 | 1 : bit(id);
  }
  Holders with(Holders set, ReplicaId id) { return united(set, only(id)); }
  Holders without(Holders set, ReplicaId id) {
    return is_wide_ ? combined(set, only(id), Keep::first_only) : set & ~bit(id);
  }
  Holders common(Holders a, Holders b) {
    return is_wide_ && a != b ? combined(a, b, Keep::both) : a & b;
  }
  Holders united(Holders a, Holders b) {
    if (!is_wide_ || a == b || a == 0 || b == 0) return a | b;
    const bool are_single = (a & b & 1) != 0 && (a | b) >> (kIdBits + 1) == 0;
    return are_single ? std::min(a, b) | std::max(a, b) >> 1 << (kIdBits + 1)
                      : combined(a, b, Keep::either);
  }

  /// Whether a wide set can gain or lose a member without a mask being made.
  static bool is_short(Holders set) {
    return is_list(set) && set >> (kIdBits * (kListLength - 1) + 1) == 0;
  }

  /// The wide set with these members.
  Holders widened(const Mask& mask);

  /// How many masks are stored.
  [[nodiscard]] std::size_t size() const { return masks_.size(); }
  /// Frees the masks that are not in `used`.
  void keep_only(const std::unordered_set<Holders>& used);

 private:
  // A list has its lowest bit set, which no address has. Above that is each id plus one, ascending.
  static constexpr int kIdBits = 11;
  static constexpr Holders kIdMask = (1U << kIdBits) - 1;
  static constexpr int kListLength = 5;

  enum class Keep : std::uint8_t { either, both, first_only };
  struct Hash {
    std::size_t operator()(const Mask& mask) const;
  };

  static bool is_list(Holders set) { return (set & 1) != 0 || set == 0; }
  static const Mask& shared(Holders set) { return *std::bit_cast<const Mask*>(set); }
  static Holders bit(ReplicaId id) { return Holders{1} << (id % 64); }
  template <class See>
  static void for_each_bit(std::uint64_t word, ReplicaId base, See& see) {
    for (; word != 0; word &= word - 1) see(base + static_cast<ReplicaId>(std::countr_zero(word)));
  }

  [[nodiscard]] Mask mask_of(Holders set) const;
  Holders intern(const Mask& mask);
  Holders combined(Holders a, Holders b, Keep keep);

  bool is_wide_ = false;
  std::pmr::unordered_set<Mask, Hash> masks_;
};

}  // namespace copyplan::detail

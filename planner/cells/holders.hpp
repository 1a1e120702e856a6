#pragma once

#include <bit>
#include <cstdint>
#include <memory_resource>
#include <unordered_set>
#include <vector>

#include "copyplan/planner/request.hpp"

namespace copyplan::detail {

/// A set of replicas in one word, which only a `HolderSets` can read. Zero is the empty set.
using Holders = std::uint64_t;

/// The algebra of `Holders`. With up to 64 replicas a set is its own bit mask. With more it is
/// wide: up to three ids packed into the word or, for a larger set, the address of a stored one.
/// So cells stay small, cost follows the holders present, and equal sets are equal words.
///
/// One `HolderSets` can read the sets of another, but stores its own results.
class HolderSets {
 public:
  static constexpr std::size_t kNarrowLimit = 64;

  explicit HolderSets(std::pmr::memory_resource* memory)
      : stored_(memory), first_(memory), second_(memory), result_(memory) {}

  [[nodiscard]] bool is_wide() const { return is_wide_; }
  void set_wide(bool is_wide) { is_wide_ = is_wide; }
  /// Forgets all sets.
  void reset(bool is_wide) {
    if (!stored_.empty()) stored_.clear();
    stored_chunks_ = 0;
    set_wide(is_wide);
  }

  [[nodiscard]] bool contains(Holders set, ReplicaId id) const {
    return is_wide_ ? wide_contains(set, id) : (set & bit(id)) != 0;
  }

  /// Calls `see(id)` in ascending order.
  template <class See>
  void for_each(Holders set, See see) const {
    if (!is_wide_) [[likely]] {
      for_each_bit({0, set}, see);
    } else if (is_packed(set)) {
      for (set >>= 1; set != 0; set >>= kIdBits) see(first_packed(set));
    } else {
      for (const Chunk& chunk : stored(set)) for_each_bit(chunk, see);
    }
  }

  [[nodiscard]] Holders only(ReplicaId id) const {
    return is_wide_ ? (id + Holders{1}) << 1 | 1 : bit(id);
  }
  Holders united(Holders a, Holders b) {
    return !is_wide_ || a == b || a == 0 || b == 0 ? a | b : combined(a, b, Keep::either);
  }
  Holders common(Holders a, Holders b) {
    return !is_wide_ || a == b ? a & b : combined(a, b, Keep::both);
  }
  /// The members of `a` that are not in `b`.
  Holders minus(Holders a, Holders b) {
    return is_wide_ ? combined(a, b, Keep::first_only) : a & ~b;
  }

  /// The wide set with the members of a narrow one.
  Holders widened(Holders narrow);
  /// This object's own word for a set of another.
  Holders adopted(Holders set);

  /// A measure of the memory that stored sets take.
  [[nodiscard]] std::size_t stored_chunks() const { return stored_chunks_; }
  /// Frees the stored sets that are not in `used`.
  void keep_only(const std::unordered_set<Holders>& used);
  static bool is_packed(Holders set) { return (set & 1) != 0 || set == 0; }

 private:
  // A packed set has its lowest bit set, which no address has. Above that is each id plus one,
  // ascending.
  static constexpr int kIdBits = 21;
  static constexpr int kMostPacked = 3;
  static_assert(kMaxReplicas < 1U << kIdBits);

  struct Chunk {  // The members from `base`, a multiple of 64, up to the next multiple.
    std::uint64_t base;
    std::uint64_t bits;
    bool operator==(const Chunk&) const = default;
  };
  using Chunks = std::pmr::vector<Chunk>;  // Ascending, and none is empty.
  struct Hash {
    std::size_t operator()(const Chunks& chunks) const;
  };
  enum class Keep : std::uint8_t { either, both, first_only };

  static const Chunks& stored(Holders set) { return *std::bit_cast<const Chunks*>(set); }
  static Holders bit(ReplicaId id) { return Holders{1} << (id % 64); }
  static ReplicaId first_packed(Holders ids) {
    return static_cast<ReplicaId>(ids & ((1U << kIdBits) - 1)) - 1;
  }
  template <class See>
  static void for_each_bit(Chunk chunk, See& see) {
    for (; chunk.bits != 0; chunk.bits &= chunk.bits - 1) {
      see(static_cast<ReplicaId>(chunk.base) +
          static_cast<ReplicaId>(std::countr_zero(chunk.bits)));
    }
  }

  static bool wide_contains(Holders set, ReplicaId id);
  static const Chunks& chunks_of(Holders set, Chunks& room);
  Holders word_for(const Chunks& chunks);
  Holders combined(Holders a, Holders b, Keep keep);

  bool is_wide_ = false;
  std::pmr::unordered_set<Chunks, Hash> stored_;
  std::size_t stored_chunks_ = 0;
  Chunks first_;  // These three are scratch.
  Chunks second_;
  Chunks result_;
};

/// What a change does to each value of a map: `(value & keep) | add`, or the same on wide sets.
/// Doing it twice is doing it once, so it may be given boxes that overlap.
struct Edit {
  static Edit assign(std::uint64_t value) { return {0, value}; }
  static Edit set_bits(std::uint64_t bits) { return {~std::uint64_t{0}, bits}; }
  static Edit gain(HolderSets& sets, ReplicaId id) {
    return {~Holders{0}, sets.only(id), sets.is_wide() ? &sets : nullptr};
  }
  static Edit lose(HolderSets& sets, ReplicaId id) {
    return {~sets.only(id), 0, sets.is_wide() ? &sets : nullptr};
  }

  /// On wide sets it may allocate, but only the first time that it meets a value.
  std::uint64_t operator()(std::uint64_t value) const {
    if (wide == nullptr) [[likely]] {
      return (value & keep) | add;
    }
    return add != 0 ? wide->united(value, add) : wide->minus(value, ~keep);
  }
  /// Whether it gives `add` for every value.
  [[nodiscard]] bool is_constant() const { return keep == 0; }

  std::uint64_t keep;
  std::uint64_t add;
  HolderSets* wide = nullptr;
};

}  // namespace copyplan::detail

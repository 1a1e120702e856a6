#pragma once

#include <cstdint>

#include "copyplan/planner/request.hpp"

namespace copyplan::detail {

/// Time in units of 2^-40 ns. Integers make ties fall alike on every machine, and 128 bits hold
/// 2^63 bytes on the slowest link allowed.
__extension__ using Cost = __int128;
inline constexpr Cost kNanosecond = Cost{1} << 40;
/// Above every real cost, and far enough from overflow to have real costs added to it.
inline constexpr Cost kNever = Cost{1} << 126;

inline double to_nanoseconds(Cost cost) {
  return static_cast<double>(static_cast<std::int64_t>(cost >> 63)) * 0x1p23 +
         static_cast<double>(static_cast<std::int64_t>(cost & INT64_MAX)) * 0x1p-40;
}

/// What a copy over one link costs.
struct Price {
  Cost latency = kNever;
  std::uint64_t per_byte = 0;

  Price() = default;
  constexpr explicit Price(const Link& link)
      : latency(Cost{static_cast<std::int64_t>(link.latency_ns * 0x1p20)} << 20),
        per_byte(static_cast<std::uint64_t>(static_cast<std::int64_t>(0x1p40 / link.gb_per_s))) {}

  [[nodiscard]] bool exists() const { return latency != kNever; }
  [[nodiscard]] Cost moving(std::uint64_t bytes) const { return Cost{per_byte} * bytes; }
  [[nodiscard]] Cost of(std::uint64_t bytes) const { return latency + moving(bytes); }
  bool operator==(const Price&) const = default;
};

/// Surcharges that steer a solver which minimises one number towards a goal or under a cap.
struct Tariff {
  bool bridging = false;  ///< Whether copies may cover elements that are not missing.
  /// Varies the two penalties by up to a sixteenth from place to place, so that a rising penalty
  /// closes equal gaps one by one and not all at once.
  bool dither = false;
  Cost per_copy = 0;
  Cost per_range = 0;
  std::uint64_t per_byte = 0;
  /// Where copies will be cut into pieces of this size, each byte pays its share of a piece.
  std::uint64_t piece_bytes = kNoCap;

  [[nodiscard]] Cost at(Cost penalty, Index place) const {
    constexpr std::uint64_t kScatter = 0x9e3779b97f4a7c15;
    const std::uint64_t mixed = (place + 1) * kScatter;
    return dither ? penalty + (penalty >> 20) * ((mixed ^ mixed >> 29) * kScatter >> 48) : penalty;
  }
  [[nodiscard]] Cost copy_penalty(const Box& box) const {
    Index place = 0;
    for (std::size_t axis = 0; dither && box.has(axis); ++axis)
      place = place * 1'000'003 + box[axis].begin;
    return at(per_copy, place);
  }
};

/// A copy that has been decided on, but not yet cut, ordered or addressed.
struct Move {
  Box box;
  ReplicaId from = 0;
  ReplicaId to = 0;
};

/// One move of a list must wait for an earlier one.
struct Wait {
  std::uint32_t copy;
  std::uint32_t after;
  auto operator<=>(const Wait&) const = default;
};

}  // namespace copyplan::detail

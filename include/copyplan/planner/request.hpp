#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "copyplan/planner/layout.hpp"
#include "copyplan/planner/ranges.hpp"
#include "copyplan/planner/topology.hpp"

namespace copyplan {

/// What `Directory::add_replica` returns; for a stateless plan, a place in the list of replicas.
using ReplicaId = std::uint32_t;
inline constexpr std::size_t kMaxReplicas = std::size_t{1} << 18;

/// One window of the array, stored in one memory. The host's copy is a replica like any other.
struct Replica {
  std::string name{};  ///< For messages and dumps.
  Memory memory{};
  Box window{};    ///< By default the whole array.
  Ranges valid{};  ///< Where it holds the current value.
  Pitch pitch{};
  Strides strides{};  ///< In place of `pitch`, for any order of axes and any number of them.
};

/// Throws unless the replica's window, pitch and strides suit the array.
Layout layout_of(const Shape& shape, const Replica& replica);
/// A replica with this layout, which holds nothing. It has a pitch if one will do, or else strides.
Replica replica_with(const Layout& layout);

enum class Operation : std::uint8_t {
  read,       ///< Copies what the replica lacks.
  write,      ///< As `read`; then the replica alone holds the ranges.
  overwrite,  ///< No copies; the replica alone holds the ranges.
  evict,      ///< Copies to `to` what only the replica holds; then it no longer holds the ranges.
  discard,    ///< No copies; the replica no longer holds the ranges, even as their only holder.
};

struct Request {
  ReplicaId replica = 0;
  Ranges ranges{};
  Operation op = Operation::read;
  ReplicaId to = 0;  ///< Where `evict` saves to; by default the first replica.
};

enum class Goal : std::uint8_t {
  bytes,   ///< Fewest bytes, then least cost.
  time,    ///< Least cost.
  copies,  ///< Fewest copies, then least cost.
};

enum class Overflow : std::uint8_t {
  refuse,  ///< The best schedule that fits one round, or an error.
  rounds,  ///< The best uncapped schedule, cut into rounds that fit.
};

enum class Uninitialized : std::uint8_t {
  refuse,  ///< Requesting an element that no replica holds is an error.
  skip,    ///< Such elements are left out of the copies.
};

inline constexpr std::uint64_t kNoCap = ~std::uint64_t{0};

struct Options {
  Goal goal = Goal::bytes;
  /// Most separate ranges written in a round. In 1D, copies that touch on one destination form one
  /// range; in more dimensions each copy is one.
  std::uint64_t max_ranges = kNoCap;
  std::uint64_t max_copies = kNoCap;      ///< Most copies in a round.
  std::uint64_t max_copy_bytes = kNoCap;  ///< Longer copies are cut; the pieces count as copies.
  Overflow overflow = Overflow::refuse;
  bool overfetch = false;  ///< Whether copies may cover elements outside the requested ranges.
  Ranges keep{};           ///< In use: not rewritten where the destination holds them.
  Uninitialized uninitialized = Uninitialized::refuse;
  /// The only replicas that copies may read, relays included. By default they may read all.
  std::optional<std::vector<ReplicaId>> sources{};
};

}  // namespace copyplan

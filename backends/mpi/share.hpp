#pragma once

#include <map>

#include "copyplan/backends/bind.hpp"
#include "copyplan/backends/mpi.hpp"

namespace copyplan::mpi {

/// A 64-bit summary of what ranks must agree on.
class Digest {
 public:
  void add(std::uint64_t word) { value_ = (value_ ^ value_ >> 32 ^ word) * 0x9e3779b97f4a7c15; }
  void add(std::span<const Range> ranges);
  void add(const MpiPlacement& placement);
  void add(const MpiArray& array);

  [[nodiscard]] std::uint64_t value() const { return value_; }

 private:
  std::uint64_t value_ = 1;
};

/// Throws unless the replica's rank is one of `ranks`.
void check_rank(ReplicaId id, const MpiPlacement& placement, int ranks);

/// All that one wave takes from one rank to another, or to itself. Both ranks find the same
/// transfers in the same order. The other rank's end of each has an address that nobody follows.
struct Parcel {
  std::uint32_t wave = 0;
  int from = 0;
  int to = 0;
  std::vector<Transfer> transfers{};
  /// Those that were taken out of `transfers`, because the receiver can reach their sources.
  std::vector<Transfer> direct{};
  /// The parcels of earlier waves that write what this one touches here, or read what it writes.
  std::vector<std::uint32_t> after{};
};

/// One rank's ends of some schedules. Working them out calls neither MPI nor a backend.
class Share {
 public:
  Share(std::span<const MpiArray> arrays, int rank, int ranks);

  /// In an order that all ranks have in common, so that none waits for another in a circle. Their
  /// transfers borrow from this object.
  std::vector<Parcel> parcels;
  bool has_rounds = false;

 private:
  // Wave, distance from the sender to the receiver, sender.
  using Key = std::tuple<std::uint32_t, int, int>;
  // Boxes that cover some elements, for each replica.
  using Footprint = std::map<std::uint32_t, std::vector<Box>>;
  struct Touched {
    Footprint read;
    Footprint written;
  };

  [[nodiscard]] Key key_of(std::uint32_t wave, int from, int to) const;
  void bind(const MpiArray& array);
  void note_touches(const MpiArray& array);
  void gather_parcels();
  void order_parcels();

  int rank_;
  int ranks_;
  BoundSchedule bound_;
  std::vector<const MpiPlacement*> replicas_;  // Of all arrays, one after another.
  std::map<Key, Touched> touched_;
};

}  // namespace copyplan::mpi

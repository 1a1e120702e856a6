#pragma once

#include <vector>

#include "bounds.hpp"

namespace copyplan::detail {

[[noreturn]] void refuse_overlap(Memory memory, std::uintptr_t address, bool both_written);

/// A strided set of addresses, seen as `count()` copies of `part(0)` that are `step()` apart.
struct Lattice {
  std::uint64_t begin;
  Extent extent;
  Pitch pitch;

  [[nodiscard]] Range span() const { return {begin, begin + reach(extent, pitch)}; }
  [[nodiscard]] std::uint64_t count() const {
    return extent.planes > 1 ? extent.planes : extent.rows;
  }
  [[nodiscard]] std::uint64_t step() const {
    return extent.planes > 1 ? pitch.plane : extent.rows > 1 ? pitch.row : 0;
  }
  [[nodiscard]] Lattice part(std::uint64_t index) const {
    return {begin + index * step(), {extent.width, extent.planes > 1 ? extent.rows : 1}, pitch};
  }
  /// The first part that ends past an address.
  [[nodiscard]] std::uint64_t first_past(std::uint64_t address) const {
    const std::uint64_t end = part(0).span().end;
    return address < end ? 0 : (address - end) / step() + 1;
  }
};

/// Finds whether one transfer's destination overlaps a source or another's destination. Only where
/// the spans from first to last byte meet does it look closer.
class OverlapFinder {
 public:
  void clear() { sides_.clear(); }
  /// `from` and `to` bound the offsets that the transfer touches. It must stay in place.
  void add(const Transfer& transfer, Range from, Range to);
  /// Throws `overlap`.
  void check();

 private:
  struct Side {
    Memory memory;
    Range span;  // Of addresses.
    const Transfer* transfer;
    bool is_written;
  };
  struct Stretch {
    std::uint64_t begin;
    std::uint64_t end;
    bool is_written;
  };

  void check_pairs(std::span<const Side> sides);
  void check_runs(std::span<const Side> sides);

  std::vector<Side> sides_;
  std::vector<std::pair<Lattice, bool>> lattices_;  // With whether each is written.
  std::vector<Stretch> stretches_;
  std::vector<Stretch> spare_;
};

}  // namespace copyplan::detail

#pragma once

#include <vector>

#include "lattice.hpp"

namespace copyplan::detail {

[[noreturn]] void refuse_overlap(Memory memory, std::uintptr_t address, bool both_written);

/// Finds whether one transfer's destination overlaps a source or another's destination. Only where
/// the spans from first to last byte meet does it look closer.
class OverlapFinder {
 public:
  void clear() { sides_.clear(); }
  /// `from` and `to` bound the addresses that the transfer touches. It must stay in place.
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

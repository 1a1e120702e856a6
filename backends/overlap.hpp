#pragma once

#include <vector>

#include "lattice.hpp"
#include "repeats.hpp"

namespace copyplan::detail {

[[noreturn]] void refuse_overlap(Memory memory, std::uintptr_t address, bool both_written);

/// Finds whether one transfer's destination overlaps a source or another's destination. Only where
/// the spans from first to last byte meet does it look closer.
class OverlapFinder {
 public:
  void clear() { uses_.clear(); }
  /// `from` and `to` bound the addresses that the transfer touches. It must stay in place.
  void add(const Transfer& transfer, Range from, Range to);
  /// A list that is read while the transfers run.
  void add_indices(const Indices& indices);
  /// Throws `overlap`.
  void check();

 private:
  // One side of a transfer or, with no transfer, a span that is read.
  struct Use {
    Memory memory;
    Range span;
    const Transfer* transfer;
    Side side;

    [[nodiscard]] bool is_written() const { return side == Side::destination; }
    [[nodiscard]] Indices indices() const;
  };
  struct Part {
    Lattice lattice;
    const Use* use;
  };
  struct Stretch {
    std::uint64_t begin;
    std::uint64_t end;
    bool is_written;
  };

  void check_cluster(std::span<Use> uses);
  void find_parts(std::span<const Use> uses);
  void check_gpu_lists(std::span<const Use> uses);
  [[nodiscard]] bool decide_by_pairs(std::span<const Use> uses);
  void list_runs(const Use& use);
  void check_runs(std::span<const Use> uses);

  std::vector<Use> uses_;
  std::vector<Part> parts_;
  std::vector<Stretch> stretches_;
  std::vector<Stretch> spare_;
  Repeats repeats_;
};

}  // namespace copyplan::detail

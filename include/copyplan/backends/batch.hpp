#pragma once

#include <memory>
#include <span>

#include "copyplan/backends/transfer.hpp"

namespace copyplan {

/// Checks and merges transfers, as `Backend::submit` does. Once warm it allocates nothing.
class Batch {
 public:
  Batch();
  Batch(Batch&&) noexcept;
  Batch& operator=(Batch&&) noexcept;
  ~Batch();

  /// Returns transfers that move the same bytes. Empty ones are dropped, strided ones have their
  /// fewest dimensions, and blocks that are adjacent on both sides are merged: within a list, and
  /// among single blocks between the same two storages. A long shuffled list
  /// is left as it is. The result borrows from this object and from the caller's lists.
  ///
  /// Throws `invalid_argument` if a transfer leaves its storage or an index on the host is out of
  /// range, and `overlap` if a destination overlaps a source or another destination.
  std::span<const Transfer> merge(std::span<const Transfer> transfers);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace copyplan

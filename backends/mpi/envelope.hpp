#pragma once

#include <mpi.h>

#include <span>

#include "copyplan/backends/transfer.hpp"
#include "side.hpp"

namespace copyplan::mpi {

/// No message is longer, so every count fits an `int`.
inline constexpr std::uint64_t kMaxMessageBytes = 1 << 30;

using detail::Side;

/// A message as MPI takes it: a count of a datatype, which this object owns.
class Envelope {
 public:
  Envelope() = default;
  /// The bytes at one side of some transfers, in their order.
  Envelope(std::span<const Transfer> transfers, Side side);
  Envelope(Envelope&& other) noexcept;
  ~Envelope();

  void* data = nullptr;
  int count = 1;
  MPI_Datatype type = MPI_BYTE;
};

/// The first run of a transfer that is not empty.
inline Block first_block(const Transfer& transfer) {
  return transfer.is_list()
             ? transfer.blocks.front()
             : Block{transfer.from_offset, transfer.to_offset, transfer.shape.width()};
}

/// Whether the transfers are one run of bytes.
inline bool is_contiguous(std::span<const Transfer> transfers) {
  return transfers.size() == 1 && transfers[0].blocks.size() <= 1 && transfers[0].shape.dims() == 1;
}

}  // namespace copyplan::mpi

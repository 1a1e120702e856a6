#pragma once

#include <deque>

#include "envelope.hpp"
#include "share.hpp"

namespace copyplan::mpi {

/// A part of a parcel that goes one way.
struct Piece {
  enum class Way : std::uint8_t {
    local,     ///< A copy within the rank.
    direct,    ///< The receiver reads the sender's memory.
    in_place,  ///< A message that MPI takes from, or puts in, the replicas.
    staged,    ///< A message that this end packs, or unpacks.
  };

  std::uint32_t parcel = 0;
  Way way = Way::local;
  Side side = Side::destination;
  /// In a message, their other ends lie back to back from offset 0. So each rank decides alone
  /// whether to stage its end.
  std::vector<Transfer> transfers{};
  std::uint64_t bytes = 0;  ///< Of a message.
};

/// Cuts a rank's parcels into pieces, and chooses the way of each.
class Routes {
 public:
  Routes(std::span<const Parcel> parcels, int rank, const MpiOptions& options,
         bool stages_own_copies);

  /// In the order of their parcels. Their transfers borrow from this object.
  std::vector<Piece> pieces;

 private:
  void add_messages(std::uint32_t parcel, std::span<const Transfer> transfers, Side side);
  void cut(const Transfer& transfer, std::uint64_t limit, std::vector<Transfer>& parts);
  void cut_list(const Transfer& transfer, std::uint64_t limit, std::vector<Transfer>& parts);
  Transfer message_end(const Transfer& transfer, Side side, std::uint64_t offset);
  [[nodiscard]] bool goes_in_place(const Piece& message) const;

  MpiOptions options_;
  std::deque<std::vector<Block>> lists_;
};

}  // namespace copyplan::mpi

#pragma once

#include <deque>
#include <map>

#include "communicator.hpp"
#include "copyplan/backends/bind.hpp"
#include "copyplan/backends/mpi.hpp"

namespace copyplan::mpi {

/// A digest of all that the ranks must agree on.
std::uint64_t fingerprint(const Schedule& schedule, std::span<const MpiPlacement> placements);

/// One rank's ends of a schedule, wave by wave. Working them out calls neither MPI nor a backend.
///
/// A message is the bytes of its transfers, back to back, in the order that binding gives on every
/// rank. So each end decides alone whether to stage it.
class Share {
 public:
  /// All that a wave sends, or all that it receives.
  struct Traffic {
    std::vector<Message> messages;
    std::vector<Transfer> staged;  ///< What packs them, or unpacks them.
  };
  struct Wave {
    Traffic out;
    Traffic in;
    std::vector<Transfer> local;
  };

  Share(const Schedule& schedule, std::span<const MpiPlacement> placements, int rank, int ranks,
        bool device_aware);

  /// Every wave uses the same staging memory.
  [[nodiscard]] std::uint64_t staging_bytes() const { return staging_bytes_; }
  /// Points the messages and transfers at that memory. Call it once.
  void stage_in(const Storage& staging);
  /// Those in which this rank has something to do. Their transfers borrow from this object.
  [[nodiscard]] const std::vector<Wave>& waves() const { return waves_; }

 private:
  enum class Side : std::uint8_t { sender, receiver };

  Traffic lay_out(const std::map<int, std::vector<Transfer>>& by_peer, Side side);
  Transfer staged_end(const Transfer& transfer, Side side, std::uint64_t staged_at);

  bool device_aware_;
  BoundSchedule bound_;
  std::deque<std::vector<Block>> lists_;
  std::vector<Wave> waves_;
  std::uint64_t wave_bytes_ = 0;  // Of staging, in the wave that is being laid out.
  std::uint64_t staging_bytes_ = 0;
};

}  // namespace copyplan::mpi

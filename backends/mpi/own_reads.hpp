#pragma once

#include "communicator.hpp"
#include "copyplan/backends/mpi.hpp"

namespace copyplan::mpi {

/// Makes a rank's share of schedules that no rank has in full: the copies that it has planned into
/// its own replicas, and those that other ranks ask of it. Time and memory follow those copies.
class OwnReads {
 public:
  /// Checks this rank's schedules, and returns the letters that tell their sources.
  [[nodiscard]] Communicator::Letters ask(std::span<const MpiArray> own, int rank, int ranks);
  /// Adds the other ranks' letters. The result borrows from this object. It has only the replicas
  /// that this rank's copies name, in their order.
  [[nodiscard]] std::vector<MpiArray> join(std::span<const MpiArray> own,
                                           const Communicator::Letters& asked);

 private:
  std::vector<std::vector<Copy>> copies_;  // These three are by array.
  std::vector<Schedule> schedules_;
  std::vector<std::vector<MpiPlacement>> placements_;
};

}  // namespace copyplan::mpi

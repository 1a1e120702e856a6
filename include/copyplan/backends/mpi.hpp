#pragma once

#include <mpi.h>

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "copyplan/backends/backend.hpp"
#include "copyplan/planner/schedule.hpp"

namespace copyplan {

class Directory;

/// Where a replica is among the ranks. All ranks give the same `rank` and `layout`.
struct MpiPlacement {
  int rank = 0;
  Layout layout{};
  /// Needed only on that rank. Its memory is named as the local backend names it: what all ranks
  /// plan with as `gpu9` may be `gpu1` there.
  Storage storage{};
};

/// A placement for each replica, by id, on the rank that owns its memory and without storage.
[[nodiscard]] std::vector<MpiPlacement> mpi_placements(const Directory& directory,
                                                       const std::function<int(Memory)>& rank_of);

struct MpiOptions {
  Memory staging = host();  ///< The host memory of the local backend that messages are packed in.
  /// Whether MPI takes device pointers. If so, a contiguous message is not staged.
  bool device_aware = false;
};

/// One rank's share of a schedule that all ranks have agreed on, to be run any number of times.
/// Its storage and the local backend must outlive it.
class MpiExchange {
 public:
  MpiExchange(MpiExchange&&) noexcept;
  MpiExchange& operator=(MpiExchange&&) noexcept;
  ~MpiExchange();

  /// Collective. Starts after the stream's earlier work, and returns once this rank's copies are
  /// done. All ranks throw if one runs another exchange, or if a copy fails anywhere.
  ///
  /// With `Checks::none` on all ranks, each talks only to its peers: the caller vouches that all
  /// run this exchange, and a failure reaches only the ranks that receive from one that knows of
  /// it.
  void run(Stream stream = {}, Checks checks = Checks::all);

 private:
  friend class MpiBackend;
  struct Impl;
  explicit MpiExchange(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

/// Runs schedules across the ranks of a communicator. Every rank plans the same schedule and runs
/// its own ends of it: one message for each pair of ranks and wave, which a local backend packs
/// and unpacks.
///
/// All calls are collective. Only one thread at a time may use a backend and its exchanges.
class MpiBackend {
 public:
  /// Works on a duplicate of the communicator, so its messages never meet the caller's.
  MpiBackend(MPI_Comm communicator, Backend& local, const MpiOptions& options = {});
  /// For replicas that are all in host memory, which the calling thread then copies.
  explicit MpiBackend(MPI_Comm communicator);
  MpiBackend(MpiBackend&&) noexcept;
  MpiBackend& operator=(MpiBackend&&) noexcept;
  ~MpiBackend();

  [[nodiscard]] int rank() const;
  [[nodiscard]] int ranks() const;

  /// `placements` has an entry for each replica, by id. If the ranks' schedules or placements
  /// differ, or one rank cannot do its share, all ranks throw the same error.
  [[nodiscard]] MpiExchange prepare(const Schedule& schedule,
                                    std::span<const MpiPlacement> placements);
  /// Prepares a schedule and runs it once.
  void run(const Schedule& schedule, std::span<const MpiPlacement> placements, Stream stream = {}) {
    prepare(schedule, placements).run(stream);
  }

 private:
  friend class MpiExchange;
  struct Impl;
  std::shared_ptr<Impl> impl_;  // Shared with the exchanges.
};

}  // namespace copyplan

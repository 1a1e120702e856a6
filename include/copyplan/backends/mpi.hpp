#pragma once

#include <mpi.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "copyplan/backends/backend.hpp"
#include "copyplan/planner/schedule.hpp"

namespace copyplan {

class Directory;

namespace mpi {
class Run;
struct Session;
}  // namespace mpi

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

/// One array's part in an exchange of several. It borrows both members for the call.
struct MpiArray {
  const Schedule& schedule;
  std::span<const MpiPlacement> placements;
};

struct MpiOptions {
  Memory staging = host();  ///< The host memory of the local backend that messages are packed in.
  /// Whether MPI takes device pointers. If so, a contiguous message is not staged.
  bool device_aware = false;
  /// The most staging memory that an exchange takes; at least 4 KiB. A message of more than half
  /// of this goes in pieces. The least value of any rank holds for all.
  std::uint64_t staging_bytes = 256 << 20;
  /// Whether the ranks of one machine may bypass MPI: to copy between their GPUs, and to compare
  /// their calls. False on any rank holds for all.
  bool share_memory = true;
};

/// What a copy from one rank to another costs, by where the two are.
struct MpiCosts {
  struct Cost {
    double latency_ns = 0;
    double gb_per_s = 0;
  };

  Cost between_gpus{2500, 200};  ///< Of one node.
  Cost within_node{2500, 20};    ///< All other pairs of one node's memories.
  Cost between_nodes{5000, 10};
};

/// The topology in which rank N owns `hostN` and `gpuN`, and is on node `nodes[N]`.
[[nodiscard]] Topology mpi_topology(std::span<const int> nodes, const MpiCosts& costs = {});

/// One rank's share of schedules that all ranks have agreed on, to be run any number of times.
/// Its storage and the local backend must outlive it.
class MpiExchange {
 public:
  MpiExchange(MpiExchange&&) noexcept;
  MpiExchange& operator=(MpiExchange&&) noexcept;
  /// Waits for a run that was started.
  ~MpiExchange();

  /// Collective. Starts after the stream's earlier work, and returns once this rank's copies are
  /// done. All ranks throw if one runs another exchange, or if a copy fails anywhere.
  ///
  /// With `Checks::none` on all ranks, each talks only to its peers: the caller vouches that all
  /// run this exchange, and a failure reaches only the ranks that receive from one that knows of
  /// it.
  void run(Stream stream = {}, Checks checks = Checks::all);

  /// Begins a run that waits for no rank, and goes on beside the stream's later work. Leave what
  /// it reads unchanged, and what it writes alone, until `wait` has returned.
  void start(Stream stream = {}, Checks checks = Checks::all);
  /// Moves the run on as far as it can without waiting. Returns whether `wait` would return at
  /// once.
  [[nodiscard]] bool ready();
  /// Finishes the run, and throws as `run` does.
  void wait();

 private:
  friend class MpiBackend;
  explicit MpiExchange(std::unique_ptr<mpi::Run> run);

  std::unique_ptr<mpi::Run> run_;
};

/// Runs schedules across the ranks of a communicator. Every rank runs its own ends of them: one
/// message for each pair of ranks and wave, which a local backend packs and unpacks, or else copies
/// straight from the other rank's GPU.
///
/// All calls that are not const are collective, and first finish a run that was started. Only one
/// thread at a time may use a backend and its exchanges.
class MpiBackend {
 public:
  /// Works on a duplicate of the communicator, so its messages never meet the caller's.
  MpiBackend(MPI_Comm communicator, Backend& local, const MpiOptions& options = {});
  /// For replicas that are all in host memory, which the calling thread then copies.
  explicit MpiBackend(MPI_Comm communicator, const MpiOptions& options = {});
  MpiBackend(MpiBackend&&) noexcept;
  MpiBackend& operator=(MpiBackend&&) noexcept;
  ~MpiBackend();

  [[nodiscard]] int rank() const;
  [[nodiscard]] int ranks() const;
  /// For each rank, the lowest rank on its node.
  [[nodiscard]] std::span<const int> nodes() const;
  [[nodiscard]] Topology topology(const MpiCosts& costs = {}) const {
    return mpi_topology(nodes(), costs);
  }
  /// Times exchanges, and gives all ranks the same result. `gpu` is this rank's, if all have one.
  /// A cost that no two ranks can show keeps its default.
  [[nodiscard]] MpiCosts measure_costs(std::optional<Memory> gpu = {});

  /// `placements` has an entry for each replica, by id. If the ranks' schedules or placements
  /// differ, or one rank cannot do its share, all ranks throw the same error.
  [[nodiscard]] MpiExchange prepare(const Schedule& schedule,
                                    std::span<const MpiPlacement> placements);
  /// The same for several arrays, which share their messages.
  [[nodiscard]] MpiExchange prepare_together(std::span<const MpiArray> arrays);
  /// The same where each rank has planned only the reads of its own replicas, and tells their
  /// sources here. Only copies within a rank may wait for others.
  [[nodiscard]] MpiExchange prepare_own_reads(std::span<const MpiArray> arrays);

  /// Prepare, and run once.
  void run(const Schedule& schedule, std::span<const MpiPlacement> placements, Stream stream = {});
  void run_together(std::span<const MpiArray> arrays, Stream stream = {});

 private:
  std::shared_ptr<mpi::Session> session_;  // Shared with the exchanges.
};

}  // namespace copyplan

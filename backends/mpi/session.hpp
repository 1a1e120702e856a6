#pragma once

#include "ballot.hpp"
#include "copyplan/backends/mpi.hpp"

namespace copyplan::mpi {

/// What a backend and its exchanges have in common.
struct Session {
  /// Collective. Without `given`, it has a backend of its own for host memory.
  Session(MPI_Comm original, Backend* given, const MpiOptions& chosen);

  /// Collective. All ranks throw if one has failed, or if their subjects differ.
  Verdict agree(Vote vote, const Failure& failure);
  /// Collective, once no message is under way. Throws what a verdict that is not good means.
  [[noreturn]] void refuse(const Verdict& verdict, const Failure& failure) const;
  /// Finishes the run that was started, if there is one. It keeps its outcome for its `wait`.
  void settle() const;

  /// Staging memory of this size or more.
  std::shared_ptr<OwnedStorage> staging_of(std::uint64_t bytes);

  Communicator communicator;
  MpiOptions options;  ///< As all ranks have agreed on them.
  Ballot ballot;
  std::unique_ptr<Backend> own_backend;
  Backend& local;
  bool is_synchronous;  ///< The local backend is a host's, which queues nothing and cannot fail.
  std::uint64_t exchanges = 0;
  Run* running = nullptr;

 private:
  std::shared_ptr<OwnedStorage> staging_ = std::make_shared<OwnedStorage>();
};

}  // namespace copyplan::mpi

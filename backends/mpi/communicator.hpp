#pragma once

#include <mpi.h>

#include <cstdint>
#include <exception>
#include <optional>
#include <vector>

#include "copyplan/planner/error.hpp"
#include "copyplan/planner/strided.hpp"

namespace copyplan::mpi {

/// The first thing that went wrong on this rank. It is kept, not thrown, because the other ranks
/// still wait for this one.
class Failure {
 public:
  template <class Work>
  void attempt(Work work) {
    try {
      work();
    } catch (const Error& thrown) {
      keep(thrown);
    } catch (const std::bad_alloc&) {
      keep({ErrorCode::out_of_memory, "the heap is full"});
    } catch (const std::exception& thrown) {
      keep({ErrorCode::backend_failure, thrown.what()});
    }
  }

  std::optional<Error> error;

 private:
  void keep(const Error& thrown) {
    if (!error) error = thrown;
  }
};

/// Bytes to or from another rank. If they are strided, each of their extents fits an `int`.
struct Message {
  int peer = 0;
  void* data = nullptr;
  Extent extent{};
  Pitch pitch{};
};

/// A message as MPI takes it: an `int` count of a datatype, which this object owns.
class Envelope {
 public:
  explicit Envelope(const Message& message);
  Envelope(Envelope&& other) noexcept;
  ~Envelope();

  int peer;
  void* data;
  int count = 1;
  MPI_Datatype type = MPI_BYTE;
};

/// A private duplicate of a communicator. All calls into MPI are made here.
class Communicator {
 public:
  explicit Communicator(MPI_Comm original);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int ranks() const { return ranks_; }

  /// Collective. All ranks throw the error of the lowest rank that has failed, or else, if their
  /// fingerprints differ, that they disagree.
  void agree(std::uint64_t fingerprint, const Failure& failure) const;

  /// Receives are started before sends.
  void start_receive(const Envelope& message);
  void start_send(const Envelope& message);
  /// Stands in for a message whose bytes this rank could not produce.
  void start_apology(int peer);
  /// Waits for all that were started. Returns a rank that sent an apology, if any did.
  [[nodiscard]] std::optional<int> finish();

 private:
  [[noreturn]] void throw_error_of(int culprit, const Failure& failure) const;

  MPI_Comm handle_ = MPI_COMM_NULL;
  int rank_ = 0;
  int ranks_ = 0;
  std::vector<MPI_Request> requests_;
  std::size_t receives_ = 0;  // They are the first of the requests.
  std::vector<MPI_Status> statuses_;
};

}  // namespace copyplan::mpi

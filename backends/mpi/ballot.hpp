#pragma once

#include <array>
#include <memory>

#include "communicator.hpp"

namespace copyplan::mpi {

/// What one rank tells all others at a step.
struct Vote {
  std::uint64_t subject = 0;  ///< A digest or an exchange's number, which must be the same on all.
  bool has_failed = false;
  bool may_fail = false;  ///< Its local backend can fail in a run.
  bool has_gpu = false;   ///< It moves device memory that its backend might share.
};

struct Verdict {
  bool is_unanimous = true;
  std::optional<int> culprit;  ///< The lowest rank that has failed.
  bool any_may_fail = false;
  bool any_has_gpu = false;

  [[nodiscard]] bool is_good() const { return is_unanimous && !culprit; }
};

/// Compares the ranks' votes while they do other work. If all are on one node they do so in shared
/// memory, at the cost of a cache miss each. Otherwise they use a non-blocking reduction.
class Ballot {
 public:
  /// Collective. All ranks give the same `may_share_memory`.
  Ballot(const Communicator& communicator, bool may_share_memory);

  /// Collective, but waits for no rank. The last vote must have been counted.
  void cast(const Vote& vote);
  /// Whether all ranks' votes have arrived. It need not wait for `alike`, in ascending order: ranks
  /// that are known to have voted as this one did.
  [[nodiscard]] bool is_counted(std::span<const int> alike = {});
  [[nodiscard]] Verdict verdict() const;

  /// All three steps.
  [[nodiscard]] Verdict take(const Vote& vote);

 private:
  // The least of each word over all ranks gives the verdict.
  using Words = std::array<std::int64_t, 5>;
  struct Slot;

  [[nodiscard]] Slot& slot_of(int rank) const;
  bool count_slots(std::span<const int> alike);

  const Communicator& communicator_;
  Words least_{};
  MPI_Request reduction_ = MPI_REQUEST_NULL;
  std::shared_ptr<void> slots_;  // Null without shared memory.
  std::uint64_t round_ = 0;
  int counted_ = 0;  // Slots, in this round.
  unsigned misses_ = 0;
};

}  // namespace copyplan::mpi

#pragma once

#include "communicator.hpp"
#include "copyplan/backends/sharing.hpp"
#include "share.hpp"

namespace copyplan::mpi {

/// The first GPU memory in which this rank has an end of a parcel.
std::optional<Memory> gpu_of(std::span<const Parcel> parcels);

/// The device memory that an exchange has lent to the other ranks of its node, and borrowed from
/// them. A borrower reads only during a run, between the lender's word that it may and its own that
/// it has finished.
class Direct {
 public:
  /// `sharing` may be null.
  explicit Direct(Sharing* sharing) : sharing_(sharing) {}

  /// Collective. Moves the transfers whose receivers can reach their sources to `Parcel::direct`,
  /// unless it is better that no rank of the node starts a kernel.
  void arrange(Communicator& communicator, std::span<Parcel> parcels, bool runs_once);

  /// If so, this rank's own copies should be staged too, and all be made without kernels.
  [[nodiscard]] bool avoids_kernels() const { return avoids_kernels_; }
  /// Throws if memory that was lent has been freed.
  void check_lent() const;

 private:
  using MaybeOffer = std::optional<Sharing::Offer>;

  [[nodiscard]] bool is_on_gpu(const Source& storage) const;
  [[nodiscard]] bool should_avoid_kernels(const Communicator& communicator,
                                          std::span<const Parcel> parcels) const;
  MaybeOffer offer(const Source& storage);
  bool borrow(const MaybeOffer& offered, Transfer& transfer);

  Sharing* sharing_;
  bool avoids_kernels_ = false;
  std::map<std::pair<const void*, std::uint64_t>, MaybeOffer> offers_;  // By storage.
  std::map<std::uint64_t, Source> lent_;                                // By allocation.
  std::map<std::pair<Sharing::Handle, Memory>, std::shared_ptr<const void>> borrowed_;
};

}  // namespace copyplan::mpi

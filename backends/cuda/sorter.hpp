#pragma once

#include <vector>

#include "cuda/engines.hpp"
#include "cuda/kernels/job.hpp"
#include "cuda/machine.hpp"
#include "cuda/mechanism.hpp"

namespace copyplan::cuda {

inline Route route_of(const Machine& machine, const Transfer& transfer) {
  const Memory from = transfer.from.memory;
  const Memory to = transfer.to.memory;
  if (from.is_gpu && to.is_gpu) {
    return machine.device_of(from) == machine.device_of(to) ? Route::device : Route::peer;
  }
  return to.is_gpu ? Route::upload : from.is_gpu ? Route::download : Route::host;
}

/// What the shape of a transfer that is not a list means for its mechanism.
Group group_of(const Transfer& transfer, Route route);

/// The copy of a transfer's shape that begins at two offsets.
EngineCopy engine_copy(const Machine& machine, const Transfer& transfer, std::uint64_t from,
                       std::uint64_t to, const Pitched& shape);

/// Work that shares a stream: that of one device, with downloads apart where that pays.
struct Lane {
  int device = 0;
  bool is_download = false;

  auto operator<=>(const Lane&) const = default;
};

/// Finds out what each transfer of a submission is, and gives it a mechanism and a lane.
class Sorter {
 public:
  struct Item {
    const Transfer* transfer;
    Route route;
    Lane lane;
    Mechanism mechanism;
    bool straddles;
    bool is_streamed;
    Ends ends;
  };

  explicit Sorter(Machine& machine) : machine_(machine) {}

  /// `device` is that of the stream. While capturing, all work stays in one lane there.
  /// `is_streamed` is that of `Group`.
  void sort(std::span<const Transfer> transfers, int device, bool capturing,
            bool is_streamed = false);

  std::vector<Item> direct;  ///< By lane; those that share a list are together.
  std::vector<const Transfer*> staged;
  bool any_pageable = false;  ///< Whether the CPU takes part, in the ring or in the driver.
  bool any_gpu_list = false;
  bool any_detour = false;
  /// Transfers whose indices are on a GPU, but which no kernel that reaches them can take.
  std::vector<const Transfer*> unreadable;

 private:
  struct Known {
    Machine::Pinned pinned;
    int device;
  };

  void add(const Transfer& transfer);
  [[nodiscard]] static bool is_all_pageable(const Transfer& transfer);
  int kernel_device(const Transfer& transfer, Route route);
  [[nodiscard]] bool can_read(const Indices& indices, int device) const;
  Address locate(const Source& storage, int device, Group& group);
  std::optional<Machine::Pinned> pinned_around(Address address, int device);
  void split_directions();

  Machine& machine_;
  int device_ = 0;
  bool capturing_ = false;
  bool is_streamed_ = false;
  std::uint64_t company_ = 0;
  std::vector<Known> known_;  // For this submission only, so it cannot go stale.
  std::size_t pageable_seen_ = 0;
};

}  // namespace copyplan::cuda

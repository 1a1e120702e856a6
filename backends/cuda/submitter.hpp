#pragma once

#include <nvtx3/nvToolsExt.h>

#include "cuda/pool.hpp"
#include "cuda/ring.hpp"

namespace copyplan::cuda {

/// Names our work in a profiler.
class Named {
 public:
  explicit Named(const char* name) { nvtxRangePushA(name); }
  Named(const Named&) = delete;
  Named& operator=(const Named&) = delete;
  ~Named() { nvtxRangePop(); }
};

/// Takes a submission from the sorter to the dispatcher and the ring. Any number of threads may
/// call it, each within a visit to its queue's context.
class Submitter {
 public:
  explicit Submitter(Machine& machine) : machine_(machine) {}

  void submit(std::span<const Transfer> transfers, const Queue& queue);
  /// Spares the first submission an allocation.
  void warm_up() { tables_.warm_up(); }
  std::shared_ptr<Dispatcher> dispatcher() { return dispatchers_.borrow(machine_, tables_); }

  /// Fences share it, and may outlive the backend.
  const std::shared_ptr<IndexFaults> faults = std::make_shared<IndexFaults>();

 private:
  bool try_alone(const Transfer& transfer, const Queue& queue);
  void submit_with_lists_on_host(std::span<const Transfer> transfers,
                                 std::span<const Transfer* const> unreadable, const Queue& queue);

  Machine& machine_;
  TablePool tables_;
  Ring ring_{machine_, tables_};
  Pool<Dispatcher> dispatchers_;
};

}  // namespace copyplan::cuda

#pragma once

#include <list>

#include "cuda/lane_builder.hpp"

namespace copyplan::cuda {

/// Queues sorted transfers: each lane on the caller's stream, or on one forked from it. One thread
/// uses it at a time. Once warm, it allocates nothing.
class Dispatcher {
 public:
  Dispatcher(Machine& machine, TablePool& tables)
      : sorter(machine), builder(machine, tables), machine_(machine) {}

  /// Both act on `sorter.direct`.
  void submit(const Queue& queue, bool capturing, IndexFaults::Slip slip = {});
  std::vector<Program> record();
  /// While capturing, all programs must be for the queue's device.
  void replay(std::span<const Program> programs, const Queue& queue, bool capturing);

  Sorter sorter;
  LaneBuilder builder;

 private:
  struct Fork {  // Callers' streams do not share one, or they would hold each other up.
    std::uint64_t parent = 0;
    Lane lane;
    StreamHandle stream;
    Event done;
  };
  struct LaneItems {
    Lane lane;
    LaneBuilder::Items items;
  };

  void find_lanes();
  template <class Lanes, class Run>
  void run_lanes(const Lanes& lanes, const Queue& queue, bool capturing, Run run);
  Fork& fork_for(cudaStream_t parent, Lane lane);

  Machine& machine_;
  std::vector<LaneItems> lanes_;
  std::list<Fork> forks_;  // The latest used is first.
  Event forked_;
};

}  // namespace copyplan::cuda

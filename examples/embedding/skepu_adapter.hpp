#pragma once

// All that a runtime like SkePU's needs in order to let copyplan choose its copies.

#include <copyplan/planner.hpp>

#include "skepu_like.hpp"

namespace skepu_like {

/// Makes `size` elements from `first` current in `target`, or on the host if that is null. It calls
/// `run(const CopyRecords&)` for each round, and leaves the flags to the caller.
template <class Run>
void update(const Container& container, const DeviceCopy* target, const float* first,
            std::size_t size, Run run) {
  using namespace copyplan;
  const auto range_at = [&](const float* pointer, std::size_t count) {
    const auto begin = static_cast<Index>(pointer - container.host);
    return Range{begin, begin + count};
  };

  // The host has no flags: it holds all that no device has dirtied.
  RangeSet on_host(Range{0, container.size});
  std::vector<Replica> replicas{{.memory = host(), .valid = std::cref(on_host)}};
  std::vector<float*> storage{container.host};
  Request request{.ranges = range_at(first, size)};
  for (const DeviceCopy& copy : container.copies) {
    const Range window = range_at(copy.host_first, copy.size);
    if (copy.dirty) on_host -= window;
    if (&copy == target) request.replica = static_cast<ReplicaId>(replicas.size());
    replicas.push_back(
        {.memory = gpu(copy.device), .window = window, .valid = copy.valid ? window : Range{}});
    storage.push_back(copy.data);
  }

  thread_local Planner planner;
  const Schedule schedule = planner.plan(
      {Shape({container.size}, sizeof(float)), Topology(), replicas}, request,
      {.max_ranges = kMaxRanges, .max_copies = kMaxRecords, .overflow = Overflow::rounds});

  for (std::uint32_t round = 0; round < schedule.rounds(); ++round) {
    CopyRecords batch;
    for (const Copy& copy : schedule.round(round)) {
      batch.records[batch.count++] = {storage[copy.from] + copy.from_offset / sizeof(float),
                                      storage[copy.to] + copy.to_offset / sizeof(float),
                                      copy.range.size()};
    }
    run(batch);
  }
}

}  // namespace skepu_like

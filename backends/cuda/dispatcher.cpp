#include "cuda/dispatcher.hpp"

#include <algorithm>

namespace copyplan::cuda {

void Dispatcher::find_lanes() {
  lanes_.clear();
  const LaneBuilder::Items all = sorter.direct;
  for (auto first = all.begin(), last = first; first != all.end(); first = last) {
    while (last != all.end() && last->lane == first->lane) ++last;
    lanes_.push_back({first->lane, {first, last}});
  }
}

Dispatcher::Fork& Dispatcher::fork_for(cudaStream_t parent, Lane lane) {
  constexpr std::size_t kMostForks = 64;
  const std::uint64_t id = Queue{parent}.id();
  const auto found = std::ranges::find_if(
      forks_, [&](const Fork& fork) { return fork.parent == id && fork.lane == lane; });
  if (found != forks_.end()) {
    forks_.splice(forks_.begin(), forks_, found);
  } else {
    const Visit visit(machine_.context_on(lane.device));
    forks_.push_front({id, lane, new_stream(), {}});
    if (forks_.size() > kMostForks) forks_.pop_back();
  }
  return forks_.front();
}

// The first lane of the queue's device runs on the queue, and every other one beside it.
template <class Lanes, class Run>
void Dispatcher::run_lanes(const Lanes& lanes, const Queue& queue, bool capturing, Run run) {
  const auto own =
      std::ranges::find(lanes, queue.device, [](const auto& l) { return l.lane.device; });
  const auto is_forked = [&](const auto& lane) {
    return !capturing && (own == lanes.end() || &lane != &*own);
  };
  if (std::ranges::any_of(lanes, is_forked)) forked_.record(queue);
  std::size_t fork_count = 0;
  // Even after a failure, the caller's stream must cover whatever was queued.
  const auto join = [&] {
    for (auto fork = forks_.begin(); fork_count > 0; --fork_count, ++fork) {
      {
        const Visit visit(machine_.context_on(fork->lane.device));
        fork->done.record({fork->stream.get(), fork->lane.device});
      }
      fork->done.hold_back(queue.stream);
    }
  };
  try {
    for (const auto& lane : lanes) {
      if (!is_forked(lane)) {
        run(lane, queue);
        continue;
      }
      cudaStream_t stream = fork_for(queue.stream, lane.lane).stream.get();
      ++fork_count;
      const Visit visit(machine_.context_on(lane.lane.device));
      forked_.hold_back(stream);
      run(lane, Queue{stream, lane.lane.device});
    }
  } catch (...) {
    join();
    throw;
  }
  join();
}

void Dispatcher::submit(const Queue& queue, bool capturing, IndexFaults::Slip slip) {
  find_lanes();
  run_lanes(lanes_, queue, capturing, [&](const LaneItems& lane, const Queue& on) {
    builder.submit(lane.items, on, capturing, slip);
  });
}

std::vector<Program> Dispatcher::record() {
  find_lanes();
  std::vector<Program> programs;
  for (const auto& [lane, items] : lanes_) {
    const Visit visit(machine_.context_on(lane.device));
    const StreamHandle uploads = new_stream();
    programs.emplace_back().lane = lane;
    builder.record(items, {uploads.get(), lane.device}, programs.back());
  }
  return programs;
}

void Dispatcher::replay(std::span<const Program> programs, const Queue& queue, bool capturing) {
  run_lanes(programs, queue, capturing, [&](const Program& program, const Queue& on) {
    builder.replay(program, on, capturing);
  });
}

}  // namespace copyplan::cuda

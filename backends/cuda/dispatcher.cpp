#include "cuda/dispatcher.hpp"

#include <algorithm>
#include <bit>

#include "cuda/launch.hpp"

namespace copyplan::cuda {

Address Dispatcher::keep_table(std::span<const std::byte> table) {
  if (recording_ != nullptr) {
    std::byte* const kept = recording_->tables.emplace_back(allocate_on_device(table.size())).get();
    check(cudaMemcpyAsync(kept, table.data(), table.size(), cudaMemcpyDefault, queue_.stream),
          "upload a table");
    queue_.synchronize();
    return std::bit_cast<Address>(kept);
  }
  if (pages_.empty() || page_used_ + table.size() > TablePool::kPageBytes) {
    pages_.reserve(pages_.size() + 1);
    pages_.push_back(tables_.take());
    page_used_ = 0;
  }
  std::byte* const kept = pages_.back() + page_used_;
  std::memcpy(kept, table.data(), table.size());
  page_used_ += (table.size() + 127) / 128 * 128;
  return std::bit_cast<Address>(kept);
}

void Dispatcher::launch(const Launch& launch) {
  const auto blocks =
      static_cast<unsigned>(std::min<std::uint64_t>(launch.parameters.tiles, block_limit_));
  if (recording_ != nullptr) return recording_->launches.push_back({launch, blocks});
  check(launch_copy(launch, blocks, queue_.stream), "launch the copy kernel");
}

void Dispatcher::pass_on(const Block& block) {
  for (const Sorter::Item& item : sharing_) {
    copies_.push_back(
        engine_copy(machine_, *item.transfer, block.from, block.to, {{block.bytes}, {}, {}}));
  }
}

void Dispatcher::add_list(Items sharing) {
  // Fewer blocks than this join the single ones, and save a job.
  constexpr std::size_t kShortList = 4;
  const Sorter::Item& first = sharing.front();
  const std::span<const Block> blocks = first.transfer->blocks;
  const bool engines_can = !first.straddles && first.route != Route::host;
  const std::uint64_t too_long = first.mechanism == Mechanism::engine ? 1
                                 : engines_can                        ? long_copy_bytes(first.route)
                                                                      : ~std::uint64_t{0};
  sharing_ = sharing;
  if (first.mechanism == Mechanism::engine || blocks.size() * sharing.size() < kShortList) {
    for (const Block& block : blocks) {
      if (block.bytes >= too_long) {
        pass_on(block);
      } else {
        for (const Sorter::Item& item : sharing) fuser_.add_block(item.ends, block);
      }
    }
    return;
  }
  ends_.clear();
  for (const Sorter::Item& item : sharing) ends_.push_back(item.ends);
  fuser_.add_list(blocks, ends_, too_long);
}

// Launches or records the lane's kernels, and leaves its engine copies in `copies_`.
void Dispatcher::build(Items items, bool capturing) {
  machine_.note_use(queue_.device);
  unsigned divisor = share_divisor(Route::download);
  for (const Sorter::Item& item : items) divisor = std::min(divisor, share_divisor(item.route));
  block_limit_ = (machine_.block_limit(queue_.device) + divisor - 1) / divisor;
  copies_.clear();
  fuser_.begin(*this, capturing);
  for (auto item = items.begin(); item != items.end();) {
    const Transfer& transfer = *item->transfer;
    const auto next = std::find_if(item + 1, items.end(), [&](const Sorter::Item& other) {
      return !transfer.is_list() || other.transfer->blocks.data() != transfer.blocks.data() ||
             other.transfer->blocks.size() != transfer.blocks.size() ||
             other.route != item->route || other.mechanism != item->mechanism ||
             other.straddles != item->straddles;
    });
    const Block start{transfer.from_offset, transfer.to_offset, item->shape.extent.width};
    if (transfer.is_list()) {
      add_list({item, next});
    } else if (item->mechanism == Mechanism::engine) {
      copies_.push_back(engine_copy(machine_, transfer, start.from, start.to, item->shape));
    } else if (item->shape.extent.dims() == 1) {
      fuser_.add_block(item->ends, start);
    } else {
      fuser_.add_strided({item->ends.from + start.from, item->ends.to + start.to}, item->shape);
    }
    item = next;
  }
  fuser_.finish();
}

void Dispatcher::find_lanes() {
  lanes_.clear();
  const Items all = sorter.direct;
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

void Dispatcher::submit(const Queue& queue, bool capturing) {
  find_lanes();
  recording_ = nullptr;
  run_lanes(lanes_, queue, capturing, [&](const LaneItems& lane, const Queue& on) {
    queue_ = on;
    try {
      build(lane.items, capturing);
      if (!pages_.empty()) tables_.give_back(pages_, on);
    } catch (...) {
      // The pages stay here for the next submission, so nothing may still be reading them.
      if (!pages_.empty()) worked(cudaStreamSynchronize(on.stream));
      throw;
    }
    if (!copies_.empty()) engines_.issue(copies_, on.stream, capturing);
  });
}

std::vector<Program> Dispatcher::record() {
  find_lanes();
  std::vector<Program> programs(lanes_.size());
  recording_ = programs.data();
  for (const LaneItems& lane : lanes_) {
    const Visit visit(machine_.context_on(lane.lane.device));
    const StreamHandle uploads = new_stream();
    queue_ = {uploads.get(), lane.lane.device};
    build(lane.items, false);
    recording_->lane = lane.lane;
    recording_++->copies = copies_;
  }
  return programs;
}

void Dispatcher::replay(std::span<const Program> programs, const Queue& queue, bool capturing) {
  run_lanes(programs, queue, capturing, [&](const Program& program, const Queue& on) {
    for (const auto& [launch, blocks] : program.launches) {
      check(launch_copy(launch, blocks, on.stream), "launch the copy kernel");
    }
    if (!program.copies.empty()) engines_.issue(program.copies, on.stream, capturing);
  });
}

}  // namespace copyplan::cuda

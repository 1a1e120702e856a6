#include "cuda/lane_builder.hpp"

#include <algorithm>
#include <bit>

#include "host/processor.hpp"
#include "pieces.hpp"

namespace copyplan::cuda {
namespace {

using detail::Side;

constexpr std::uint64_t kDetourBytes = 32 << 20;

Side host_side(Route route) { return route == Route::upload ? Side::source : Side::destination; }

// Whether one job can take both.
bool are_alike(const Sorter::Item& a, const Sorter::Item& b) {
  const Transfer& first = *a.transfer;
  const Transfer& second = *b.transfer;
  return a.route == b.route && a.mechanism == b.mechanism && a.straddles == b.straddles &&
         first.blocks.data() == second.blocks.data() &&
         first.blocks.size() == second.blocks.size() && first.indexing == second.indexing &&
         first.shape == second.shape;
}

// The route of the lane that can use the most blocks.
Route fastest_route(LaneBuilder::Items items) {
  Route fastest = Route::download;
  for (const Sorter::Item& item : items) {
    if (item.route == Route::device || item.route == Route::peer) return item.route;
    if (item.route != Route::download) fastest = item.route;
  }
  return fastest;
}

}  // namespace

void start(const Launch& launch, Grid grid, cudaStream_t stream) {
  if (launch.claimed_positions > 0) check(launch_claim(launch, stream), "launch the claim kernel");
  if (launch.parameters.job().kind == Job::Kind::tiles) {
    check(launch_permute(launch, grid.blocks, stream), "launch the permute kernel");
  } else {
    check(launch_copy(launch, grid.blocks, grid.threads, stream), "launch the copy kernel");
  }
}

void* LaneBuilder::take_scratch(std::uint64_t bytes) {
  scratch_.reserve(scratch_.size() + 1);
  void* const data = machine_.scratch_on(queue_.device).take(bytes, queue_);
  if (data != nullptr) scratch_.push_back(data);
  return data;
}

void LaneBuilder::free_scratch(std::size_t kept) noexcept {
  for (void* data : std::span(scratch_).subspan(kept)) worked(cudaFreeAsync(data, queue_.stream));
  scratch_.resize(kept);
}

Address LaneBuilder::zeroed(std::uint64_t bytes) {
  void* const data = take_scratch(bytes);
  if (data == nullptr) {
    detail::fail(ErrorCode::out_of_memory, "device ", queue_.device, " has no room for the ", bytes,
                 " bytes in which repeated indices are found");
  }
  check(cudaMemsetAsync(data, 0, bytes, queue_.stream), "clear working memory");
  return std::bit_cast<Address>(data);
}

Address LaneBuilder::keep_table(std::span<const std::byte> table, std::uint32_t turns) {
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
  if (constexpr std::size_t kLongTable = 16 << 10; table.size() >= kLongTable) {
    detail::stream_lines(kept, table.data(), table.size(), table.data());
    detail::finish_streaming();
  } else {
    std::memcpy(kept, table.data(), table.size());
  }
  page_used_ += (table.size() + 127) / 128 * 128;
  // During a long upload, each read of an index would queue up behind the data.
  const bool is_long_upload = route_ == Route::upload && turns > kShortTurns;
  void* const on_device = is_long_upload ? take_scratch(table.size()) : nullptr;
  if (on_device == nullptr) return std::bit_cast<Address>(kept);
  check(cudaMemcpyAsync(on_device, kept, table.size(), cudaMemcpyDefault, queue_.stream),
        "upload a table");
  return std::bit_cast<Address>(on_device);
}

void LaneBuilder::launch(const Launch& launch) {
  const Grid grid = grid_for(launch, route_, is_streamed_, machine_.block_limit(queue_.device));
  if (recording_ != nullptr) return recording_->launches.push_back({launch, grid});
  start(launch, grid, queue_.stream);
}

// The engines take the fastest axes that are rows and planes. Each step of the others is a copy.
void LaneBuilder::add_for_engines(const Transfer& transfer) {
  Transfer starts = facing(transfer, Side::destination);
  if (starts.indexing) {
    resolver_.clear();
    starts.indexing = resolver_.winners(*starts.indexing);
  }
  const Strided whole = starts.shape;
  std::size_t rank = std::min<std::size_t>(whole.axes().size(), 2);
  while (!Strided(whole.width(), whole.axes().first(rank)).pitched()) --rank;
  const Pitched shape = *Strided(whole.width(), whole.axes().first(rank)).pitched();
  starts.shape = Strided(1, whole.axes().subspan(rank));
  starts.for_each_block([&](const Block& first) {
    copies_.push_back(engine_copy(machine_, transfer, first.from, first.to, shape));
  });
}

void LaneBuilder::add_lists(Items sharing) {
  constexpr std::size_t kShortList = 4;  // Fewer blocks join the single ones, and save a job.
  const Sorter::Item& first = sharing.front();
  const std::span<const Block> blocks = first.transfer->blocks;
  const bool engines_can = !first.straddles && first.route != Route::host;
  const std::uint64_t too_long = engines_can ? long_copy_bytes(first.route) : ~std::uint64_t{0};
  const auto to_engines = [&](std::span<const Block> list) {
    for (const Sorter::Item& item : sharing) {
      for (const auto& [from, to, bytes] : list) {
        if (bytes == 0) continue;
        copies_.push_back(engine_copy(machine_, *item.transfer, from, to, {{bytes}, {}, {}}));
      }
    }
  };
  if (first.mechanism == Mechanism::engine) return to_engines(blocks);
  if (blocks.size() * sharing.size() < kShortList &&
      std::ranges::max(blocks, {}, &Block::bytes).bytes < too_long) {
    for (const Sorter::Item& item : sharing) {
      for (const auto& [from, to, bytes] : blocks) {
        loose_.push_back({item.ends.from + from, item.ends.to + to, bytes});
      }
    }
    return;
  }
  tensors_.clear();
  for (const Sorter::Item& item : sharing) tensors_.push_back(item.ends);
  block_tables_.add(blocks, tensors_, too_long);
  to_engines(block_tables_.passed_over);
}

void LaneBuilder::add_shapes(Items sharing) {
  constexpr std::uint64_t kLooseBytes = 128 << 10;
  const Sorter::Item& first = sharing.front();
  Transfer model = *first.transfer;
  tensors_.clear();
  for (const Sorter::Item& item : sharing) {
    const Transfer& transfer = *item.transfer;
    const Ends ends{item.ends.from + transfer.from_offset, item.ends.to + transfer.to_offset};
    if (item.mechanism == Mechanism::engine) {
      add_for_engines(transfer);
    } else if (!model.indexing && model.shape.dims() == 1 && model.shape.width() <= kLooseBytes) {
      loose_.push_back({ends.from, ends.to, model.shape.width()});
    } else if (item.mechanism != Mechanism::detour || !add_detour(item)) {
      tensors_.push_back(ends);
    }
  }
  if (tensors_.empty()) return;
  model.from_offset = 0;
  model.to_offset = 0;
  // Neighbouring threads take neighbouring bytes of the host's memory, if it is at either end.
  const bool in_tiles = first.mechanism != Mechanism::kernel;
  const Side side = in_tiles ? Side::destination : host_side(first.route);
  fuser_.add(facing(model, side), tensors_, in_tiles);
}

// What is queued for a leg runs before what is queued for the next.
void LaneBuilder::run_leg(const Transfer& leg, Ends ends, Route route) {
  Group group = group_of(leg, route);
  group.detour_allowed = false;
  group.is_streamed = is_streamed_;
  const Mechanism mechanism = choose(group);
  if (mechanism == Mechanism::engine) {
    const std::size_t earlier = copies_.size();
    add_for_engines(leg);
    engines_.issue(std::span(copies_).subspan(earlier), queue_.stream, capturing_);
    return copies_.resize(earlier);
  }
  const Route of_lane = std::exchange(route_, route);
  const bool in_tiles = mechanism == Mechanism::tiles;
  fuser_.add(facing(leg, in_tiles ? Side::destination : host_side(route)), {&ends, 1}, in_tiles);
  fuser_.flush();
  route_ = of_lane;
}

// False if the GPU has no room for it.
bool LaneBuilder::add_detour(const Sorter::Item& item) {
  const bool is_upload = item.route == Route::upload;
  const Transfer whole = facing(*item.transfer, host_side(item.route));
  const std::uint64_t bytes = std::min(whole.bytes(), kDetourBytes);
  const std::size_t earlier_scratch = scratch_.size();
  const Storage middle{is_upload ? whole.to.memory : whole.from.memory, take_scratch(bytes), bytes};
  if (middle.data == nullptr) return false;
  const auto address = std::bit_cast<Address>(middle.data);
  const detail::Pieces pieces(whole, detail::slab_of(whole, bytes));
  fuser_.flush();
  for (Index i = 0; i < pieces.size(); ++i) {
    const detail::Legs legs(pieces[i], middle, 0);
    run_leg(legs.first, {item.ends.from, address}, is_upload ? item.route : Route::device);
    run_leg(legs.second, {address, item.ends.to}, is_upload ? Route::device : item.route);
  }
  free_scratch(earlier_scratch);
  return true;
}

// Launches or records the lane's kernels, and leaves its engine copies in `copies_`.
void LaneBuilder::build(Items items, IndexFaults::Slip slip) {
  machine_.note_use(queue_.device);
  route_ = fastest_route(items);
  is_streamed_ = items.front().is_streamed;
  copies_.clear();
  loose_.clear();
  // The CPU is through with a short list before its launch has ended. Over the host link, the GPU
  // takes longer over any item than the CPU over its index, unless the CPU is busy with the ring.
  constexpr Index kShortList = 8192;
  const bool cpu_has_time =
      (is_over_link(route_) && !is_streamed_) || capturing_ || recording_ != nullptr;
  const Index most_on_host = cpu_has_time ? ~Index{0} : kShortList;
  fuser_.begin(*this, {capturing_, most_on_host, slip.cell, slip.ticket});
  while (!items.empty()) {
    std::size_t count = 1;
    const std::size_t most = std::min(items.size(), Fuser::kMostTensors);
    while (count < most && are_alike(items[0], items[count])) ++count;
    if (items[0].transfer->is_list()) {
      add_lists(items.first(count));
    } else {
      add_shapes(items.first(count));
    }
    items = items.subspan(count);
  }
  const Ends absolute;
  block_tables_.add(loose_, {&absolute, 1}, ~std::uint64_t{0});
  fuser_.flush();
}

void LaneBuilder::submit(Items items, const Queue& queue, bool capturing, IndexFaults::Slip slip) {
  queue_ = queue;
  capturing_ = capturing;
  recording_ = nullptr;
  try {
    build(items, slip);
    if (!pages_.empty()) tables_.give_back(pages_, queue);
  } catch (...) {
    free_scratch();
    // The pages stay here for the next submission, so nothing may still be reading them.
    if (!pages_.empty()) worked(cudaStreamSynchronize(queue.stream));
    throw;
  }
  free_scratch();
  if (!copies_.empty()) engines_.issue(copies_, queue.stream, capturing);
}

void LaneBuilder::record(Items items, const Queue& queue, Program& program) {
  queue_ = queue;
  capturing_ = false;
  recording_ = &program;
  build(items, {});
  program.copies = copies_;
}

void LaneBuilder::replay(const Program& program, const Queue& queue, bool capturing) {
  for (const auto& [launch, grid] : program.launches) start(launch, grid, queue.stream);
  if (!program.copies.empty()) engines_.issue(program.copies, queue.stream, capturing);
}

void LaneBuilder::fill(const Fill& fill, Address base, const Queue& queue) {
  machine_.note_use(queue.device);
  queue_ = queue;
  recording_ = nullptr;
  route_ = fill.to.memory.is_gpu ? Route::device : Route::download;
  is_streamed_ = false;
  fuser_.begin(*this, {});
  fuser_.add_fill(fill, base);
  fuser_.flush();
}

}  // namespace copyplan::cuda

#include "cuda/ring.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace copyplan::cuda {
namespace {

constexpr std::uint64_t kWideRow = 2048;   // Wider rows are staged as blocks, which can be cut.
constexpr std::size_t kMostBlocks = 8192;  // In one slot.

}  // namespace

Storage Ring::storage() const { return {host(), memory_.get(), machine_.options().ring_bytes}; }

// Both of these stage as much of the current transfer as fits, and return whether that was all.

bool Ring::take_blocks(Cursor& cursor, std::uint64_t stop, Slot& slot) {
  const Transfer& transfer = *cursor.transfers[cursor.transfer];
  const bool is_upload = transfer.to.memory.is_gpu;
  const auto [extent, from, to] = *transfer.shape.pitched();
  const std::uint64_t count =
      transfer.is_list() ? transfer.blocks.size() : extent.rows * extent.planes;
  const auto block_at = [&](std::uint64_t i) -> Block {
    if (transfer.is_list()) return transfer.blocks[i];
    return {transfer.from_offset + i / extent.rows * from.plane + i % extent.rows * from.row,
            transfer.to_offset + i / extent.rows * to.plane + i % extent.rows * to.row,
            extent.width};
  };
  const std::size_t first = slot.blocks.size();
  while (cursor.row < count && at_ + 16 < stop && slot.blocks.size() < kMostBlocks) {
    const Block whole = block_at(cursor.row);
    const Block rest{whole.from + cursor.byte, whole.to + cursor.byte, whole.bytes - cursor.byte};
    // Aligned like the device's end, a block needs no shifting in the kernel.
    const void* const on_device = is_upload ? transfer.target(rest.to) : transfer.source(rest.from);
    at_ += (std::bit_cast<Address>(on_device) - at_) % 16;
    const std::uint64_t bytes = std::min(rest.bytes, stop - at_);
    if (is_upload) {
      slot.pack.add(transfer.source(rest.from), memory_.get() + at_, bytes);
      slot.blocks.push_back({at_, rest.to, bytes});
    } else {
      slot.unpack.add(memory_.get() + at_, transfer.target(rest.to), bytes);
      slot.blocks.push_back({rest.from, at_, bytes});
    }
    at_ += bytes;
    cursor.byte = bytes == rest.bytes ? 0 : cursor.byte + bytes;
    cursor.row += bytes == rest.bytes;
  }
  const std::span<const Block> blocks = std::span(slot.blocks).subspan(first);
  slot.transfers.emplace_back(is_upload ? storage() : transfer.from,
                              is_upload ? transfer.to : storage(), blocks);
  return cursor.row == count;
}

bool Ring::take_rows(Cursor& cursor, std::uint64_t stop, Slot& slot) {
  const Transfer& transfer = *cursor.transfers[cursor.transfer];
  const auto [extent, from, to] = *transfer.shape.pitched();
  const std::uint64_t count = extent.rows * extent.planes;
  while (cursor.row < count && (at_ = (at_ + 15) / 16 * 16) + extent.width <= stop) {
    const std::uint64_t plane = cursor.row / extent.rows;
    const std::uint64_t row = cursor.row % extent.rows;
    const std::uint64_t room = std::min((stop - at_) / extent.width, count - cursor.row);
    Extent part{extent.width, std::min(room, extent.rows - row)};
    if (part.rows == extent.rows) part.planes = room / extent.rows;
    const Pitch dense{part.width, part.width * part.rows};
    const std::uint64_t source = transfer.from_offset + plane * from.plane + row * from.row;
    const std::uint64_t target = transfer.to_offset + plane * to.plane + row * to.row;
    if (transfer.to.memory.is_gpu) {
      slot.pack.add(transfer.source(source), memory_.get() + at_, {part, from, dense});
      slot.transfers.emplace_back(storage(), transfer.to, at_, target, Strided{part, dense, to});
    } else {
      slot.unpack.add(memory_.get() + at_, transfer.target(target), {part, dense, to});
      slot.transfers.emplace_back(transfer.from, storage(), source, at_,
                                  Strided{part, from, dense});
    }
    at_ += part.bytes();
    cursor.row += part.rows * part.planes;
  }
  return cursor.row == count;
}

void Ring::fill(Cursor& cursor, std::uint64_t stop, Slot& slot) {
  for (; !cursor.at_end(); ++cursor.transfer, cursor.row = 0) {
    const Extent extent = cursor.transfers[cursor.transfer]->shape.pitched()->extent;
    const bool is_narrow = extent.dims() > 1 && extent.width <= kWideRow;
    if (!(is_narrow ? take_rows(cursor, stop, slot) : take_blocks(cursor, stop, slot))) return;
  }
}

void Ring::send(Slot& slot, const Queue& queue, bool is_one_of_many) {
  dispatcher_.sorter.sort(slot.transfers, queue.device, false, is_one_of_many);
  if (!dispatcher_.sorter.staged.empty()) {
    detail::fail(ErrorCode::backend_failure, "CUDA does not report the ring as pinned");
  }
  dispatcher_.submit(queue, false);
  slot.done.record(queue);
  slot.awaits_unpacking = !slot.unpack.empty();
}

void Ring::start_unpacking(Slot& slot) {
  if (!std::exchange(slot.awaits_unpacking, false)) return;
  if (slot.unpack.grains() == 1) slot.unpack.prefetch();
  slot.done.wait();
  copier_.start(slot.unpack);
}

void Ring::pump(const Queue& queue, std::uint64_t total_bytes) {
  constexpr std::size_t kUnpackingLag = 2;
  const std::uint64_t slot_bytes = machine_.options().ring_bytes / kSlots / 256 * 256;
  // A small submission still takes several slots, so that packing and copying overlap.
  const std::uint64_t share =
      std::min(slot_bytes, std::max<std::uint64_t>(total_bytes / kSlots, 1 << 20));
  const bool takes_many = total_bytes > 2 * share;
  Slot* packing = nullptr;
  while (!uploads_.at_end() || !downloads_.at_end()) {
    Slot& slot = slots_[next_slot_];
    slot.done.wait();
    slot.pack.clear();
    slot.unpack.clear();
    slot.transfers.clear();
    slot.blocks.clear();
    slot.blocks.reserve(kMostBlocks);
    at_ = next_slot_ * slot_bytes;
    const std::uint64_t stop = at_ + share;
    fill(uploads_, downloads_.at_end() ? stop : stop - share / 2, slot);
    fill(downloads_, stop, slot);

    copier_.start(slot.pack);
    if (packing != nullptr) send(*packing, queue, takes_many);
    packing = slot.pack.empty() ? nullptr : &slot;
    if (packing == nullptr) send(slot, queue, takes_many);
    start_unpacking(slots_[(next_slot_ + kSlots - kUnpackingLag) % kSlots]);
    next_slot_ = (next_slot_ + 1) % kSlots;
  }
  copier_.finish();
  if (packing != nullptr) send(*packing, queue, takes_many);
  for (std::size_t i = 0; i < kSlots; ++i) start_unpacking(slots_[(next_slot_ + i) % kSlots]);
  copier_.finish();
}

void Ring::copy_on_host(const Transfer& transfer) {
  between_hosts_.clear();
  for (const Block& block : transfer.blocks) {
    between_hosts_.add(transfer.source(block.from), transfer.target(block.to), block.bytes);
  }
  if (!transfer.is_list()) {
    between_hosts_.add(transfer.source(transfer.from_offset), transfer.target(transfer.to_offset),
                       *transfer.shape.pitched());
  }
  copier_.start(between_hosts_);
  copier_.finish();
}

void Ring::move(std::span<const Transfer* const> transfers, const Queue& queue) {
  const std::lock_guard lock(mutex_);
  for (Cursor* cursor : {&uploads_, &downloads_}) {
    cursor->transfers.clear();
    cursor->transfer = cursor->row = cursor->byte = 0;
  }
  std::uint64_t total_bytes = 0;
  std::uint64_t rows = 0;
  for (const Transfer* transfer : transfers) {
    // A list is judged by a sample, so that the helpers need not wait for a pass over it.
    const std::span<const Block> list = transfer->blocks;
    const std::size_t step = list.size() / 64 + 1;
    for (std::size_t i = 0; i < list.size(); i += step) total_bytes += step * list[i].bytes;
    total_bytes += transfer->shape.bytes();
    rows += list.size() + transfer->shape.runs();
  }
  copier_.expect(total_bytes, rows);
  for (const Transfer* transfer : transfers) {
    if (!transfer->from.memory.is_gpu && !transfer->to.memory.is_gpu) {
      copy_on_host(*transfer);
    } else {
      (transfer->to.memory.is_gpu ? uploads_ : downloads_).transfers.push_back(transfer);
    }
  }
  if (uploads_.at_end() && downloads_.at_end()) return;
  if (!memory_) memory_ = allocate_pinned(machine_.options().ring_bytes);
  try {
    pump(queue, total_bytes);
  } catch (...) {
    // A slot may be in use with no event to say so, or hold addresses that the caller will free.
    worked(cudaStreamSynchronize(queue.stream));
    copier_.finish();
    for (Slot& slot : slots_) slot.awaits_unpacking = false;
    throw;
  }
}

}  // namespace copyplan::cuda

#include "cuda/ring.hpp"

#include <bit>

namespace copyplan::cuda {
namespace {

constexpr std::uint64_t kWideRow = 2048;    // Wider rows are staged as blocks, which can be cut.
constexpr std::size_t kMostBlocks = 16384;  // In one slot.

}  // namespace

Storage Ring::storage() const { return {host(), memory_.get(), machine_.options().ring_bytes}; }

// Both of these stage as much of the current transfer as fits, and return whether that was all.

bool Ring::take_blocks(Cursor& cursor, std::uint64_t stop, HostWork& work) {
  const Transfer& transfer = *cursor.transfers[cursor.transfer];
  const bool is_upload = transfer.to.memory.is_gpu;
  const auto& [extent, from, to] = transfer.shape;
  const std::uint64_t count =
      transfer.is_list() ? transfer.blocks.size() : extent.rows * extent.planes;
  const auto block_at = [&](std::uint64_t i) -> Block {
    if (transfer.is_list()) return transfer.blocks[i];
    return {transfer.from_offset + i / extent.rows * from.plane + i % extent.rows * from.row,
            transfer.to_offset + i / extent.rows * to.plane + i % extent.rows * to.row,
            extent.width};
  };
  const std::size_t first = slot_blocks_.size();
  while (cursor.row < count && at_ + 16 < stop && slot_blocks_.size() < kMostBlocks) {
    const Block whole = block_at(cursor.row);
    const Block rest{whole.from + cursor.byte, whole.to + cursor.byte, whole.bytes - cursor.byte};
    // Aligned like the device's end, a block needs no shifting in the kernel.
    const void* const on_device = is_upload ? transfer.target(rest.to) : transfer.source(rest.from);
    at_ += (std::bit_cast<Address>(on_device) - at_) % 16;
    const std::uint64_t bytes = std::min(rest.bytes, stop - at_);
    if (is_upload) {
      work.add(transfer.source(rest.from), memory_.get() + at_, bytes);
      slot_blocks_.push_back({at_, rest.to, bytes});
    } else {
      work.add(memory_.get() + at_, transfer.target(rest.to), bytes);
      slot_blocks_.push_back({rest.from, at_, bytes});
    }
    at_ += bytes;
    cursor.byte = bytes == rest.bytes ? 0 : cursor.byte + bytes;
    cursor.row += bytes == rest.bytes;
  }
  const std::span<const Block> blocks = std::span(slot_blocks_).subspan(first);
  slot_transfers_.emplace_back(is_upload ? storage() : transfer.from,
                               is_upload ? transfer.to : storage(), blocks);
  return cursor.row == count;
}

bool Ring::take_rows(Cursor& cursor, std::uint64_t stop, HostWork& work) {
  const Transfer& transfer = *cursor.transfers[cursor.transfer];
  const auto& [extent, from, to] = transfer.shape;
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
      work.add(transfer.source(source), memory_.get() + at_, {part, from, dense});
      slot_transfers_.emplace_back(storage(), transfer.to, at_, target, Strided{part, dense, to});
    } else {
      work.add(memory_.get() + at_, transfer.target(target), {part, dense, to});
      slot_transfers_.emplace_back(transfer.from, storage(), source, at_,
                                   Strided{part, from, dense});
    }
    at_ += part.bytes();
    cursor.row += part.rows * part.planes;
  }
  return cursor.row == count;
}

void Ring::fill(Cursor& cursor, std::uint64_t stop, HostWork& work) {
  for (; !cursor.at_end(); ++cursor.transfer, cursor.row = 0) {
    const Extent& extent = cursor.transfers[cursor.transfer]->shape.extent;
    const bool is_narrow = extent.dims() > 1 && extent.width <= kWideRow;
    if (!(is_narrow ? take_rows(cursor, stop, work) : take_blocks(cursor, stop, work))) return;
  }
}

void Ring::retire(Slot& slot) {
  slot.done.wait();
  copier_.copy(slot.unpack);
  slot.unpack.clear();
}

void Ring::pump(const Queue& queue, std::uint64_t total_bytes) {
  const std::uint64_t slot_bytes = machine_.options().ring_bytes / kSlots / 256 * 256;
  // A small submission still takes several slots, so that packing and copying overlap.
  const std::uint64_t share = std::min(
      slot_bytes, std::max<std::uint64_t>(total_bytes / TUNE(SLOTS, 8), TUNE(MIN_SLOT, 512 << 10)));
  slot_blocks_.reserve(kMostBlocks);
  while (!uploads_.at_end() || !downloads_.at_end()) {
    Slot& slot = slots_[next_slot_];
    retire(slot);
    at_ = next_slot_ * slot_bytes;
    const std::uint64_t stop = at_ + share;
    next_slot_ = (next_slot_ + 1) % kSlots;
    pack_.clear();
    slot_transfers_.clear();
    slot_blocks_.clear();
    fill(uploads_, downloads_.at_end() ? stop : stop - share / 2, pack_);
    fill(downloads_, stop, slot.unpack);
    copier_.copy(pack_);
    dispatcher_.sorter.sort(slot_transfers_, queue.device, false);
    if (!dispatcher_.sorter.staged.empty()) {
      detail::fail(ErrorCode::backend_failure, "CUDA does not report the ring as pinned");
    }
    dispatcher_.submit(queue, false);
    slot.done.record(queue);
  }
  for (std::size_t i = 0; i < kSlots; ++i) {
    Slot& slot = slots_[(next_slot_ + i) % kSlots];
    if (slot.unpack.runs() > 0) retire(slot);
  }
}

void Ring::copy_on_host(const Transfer& transfer) {
  pack_.clear();
  for (const Block& block : transfer.blocks) {
    pack_.add(transfer.source(block.from), transfer.target(block.to), block.bytes);
  }
  if (!transfer.is_list()) {
    pack_.add(transfer.source(transfer.from_offset), transfer.target(transfer.to_offset),
              transfer.shape);
  }
  copier_.copy(pack_);
}

void Ring::move(std::span<const Transfer* const> transfers, const Queue& queue) {
  const std::lock_guard lock(mutex_);
  for (Cursor* cursor : {&uploads_, &downloads_}) {
    cursor->transfers.clear();
    cursor->transfer = cursor->row = cursor->byte = 0;
  }
  std::uint64_t total_bytes = 0;
  for (const Transfer* transfer : transfers) {
    if (!transfer->from.memory.is_gpu && !transfer->to.memory.is_gpu) {
      copy_on_host(*transfer);
    } else {
      (transfer->to.memory.is_gpu ? uploads_ : downloads_).transfers.push_back(transfer);
      total_bytes += transfer->bytes();
    }
  }
  if (total_bytes == 0) return;
  if (!memory_) memory_ = allocate_pinned(machine_.options().ring_bytes);
  try {
    pump(queue, total_bytes);
  } catch (...) {
    // A slot may be in use with no event to say so, or hold addresses that the caller will free.
    worked(cudaStreamSynchronize(queue.stream));
    for (Slot& slot : slots_) slot.unpack.clear();
    throw;
  }
}

}  // namespace copyplan::cuda

#include "cuda/ring.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace copyplan::cuda {
namespace {

using detail::Side;
using detail::Stores;

constexpr std::size_t kMostBlocks = 16384;  // In one slot.
constexpr std::uint64_t kAlignment = 256;

// A list is judged by a sample, so that the helpers need not wait for a pass over it.
std::uint64_t about_bytes(const Transfer& transfer) {
  if (!transfer.is_list()) return transfer.bytes();
  const std::span<const Block> list = transfer.blocks;
  const std::size_t step = list.size() / 64 + 1;
  std::uint64_t bytes = 0;
  for (std::size_t i = 0; i < list.size(); i += step) bytes += step * list[i].bytes;
  return bytes;
}

// Little work stays in the cache, where the caller will want it.
Stores stores_for(const detail::CopyWork& work) {
  return work.grains() > 2 ? Stores::streamed : Stores::cached;
}

}  // namespace

Storage Ring::storage() const { return {host(), memory_.get(), machine_.options().ring_bytes}; }

void Ring::add_legs(const Transfer& first, const Transfer& second, Slot& slot) {
  if (second.to.memory.is_gpu) {
    slot.pack.add(first);
    slot.transfers.push_back(second);
  } else {
    slot.transfers.push_back(first);
    slot.unpack.add(second);
  }
}

// Both of these stage as much of the current transfer as they may, and return whether that was all.

bool Ring::take_blocks(Cursor& cursor, std::uint64_t stop, Slot& slot) {
  const Transfer& transfer = cursor.transfers[cursor.transfer];
  const bool is_upload = transfer.to.memory.is_gpu;
  const std::span<const Block> blocks = transfer.blocks;
  const auto on_device = std::bit_cast<Address>(is_upload ? transfer.to.data : transfer.from.data);
  const std::size_t first = slot.first_legs.size();
  while (cursor.piece < blocks.size() && at_ + 16 < stop && slot.first_legs.size() < kMostBlocks) {
    const Block whole = blocks[cursor.piece];
    const Block rest{whole.from + cursor.byte, whole.to + cursor.byte, whole.bytes - cursor.byte};
    // Aligned like the device's end, a block needs no shifting in the kernel.
    at_ += (on_device + (is_upload ? rest.to : rest.from) - at_) % 16;
    // A short block is left for the next slot, since blocks of one size make a better job.
    if (rest.bytes > stop - at_ && rest.bytes <= piece_bytes_ / 2) break;
    const std::uint64_t bytes = std::min(rest.bytes, stop - at_);
    slot.first_legs.push_back({rest.from, at_, bytes});
    slot.second_legs.push_back({at_, rest.to, bytes});
    at_ += bytes;
    cursor.byte = bytes == rest.bytes ? 0 : cursor.byte + bytes;
    cursor.piece += bytes == rest.bytes;
  }
  add_legs({transfer.from, storage(), std::span(slot.first_legs).subspan(first)},
           {storage(), transfer.to, std::span(slot.second_legs).subspan(first)}, slot);
  return cursor.piece == blocks.size();
}

// A slot takes one piece of a transfer, so that later items arrive later.
bool Ring::take_piece(Cursor& cursor, std::uint64_t stop, Slot& slot) {
  const Transfer& transfer = cursor.transfers[cursor.transfer];
  const detail::Pieces pieces(transfer, detail::slab_of(transfer, piece_bytes_));
  const Transfer piece = pieces[cursor.piece];
  const std::uint64_t first = (at_ + kAlignment - 1) / kAlignment * kAlignment;
  if (first + piece.bytes() > stop) return false;
  const detail::Legs legs(piece, storage(), first);
  add_legs(legs.first, legs.second, slot);
  at_ = first + piece.bytes();
  return ++cursor.piece == pieces.size();
}

void Ring::fill(Cursor& cursor, std::uint64_t stop, Slot& slot) {
  while (!cursor.at_end()) {
    const bool is_list = cursor.transfers[cursor.transfer].is_list();
    if (!(is_list ? take_blocks(cursor, stop, slot) : take_piece(cursor, stop, slot))) return;
    ++cursor.transfer;
    cursor.piece = 0;
  }
}

void Ring::send(Slot& slot, const Queue& queue, bool is_one_of_many) {
  dispatcher_.sorter.sort(slot.transfers, queue.device, false, is_one_of_many);
  if (!dispatcher_.sorter.staged.empty()) {
    detail::fail(ErrorCode::backend_failure, "CUDA does not report the ring as pinned");
  }
  dispatcher_.submit(queue, false);
  slot.done.record(queue);
  slot.awaits_unpacking = slot.unpack.grains() > 0;
}

void Ring::start_unpacking(Slot& slot) {
  if (!std::exchange(slot.awaits_unpacking, false)) return;
  slot.unpack.stores = stores_for(slot.unpack);
  slot.done.wait();
  copier_.start(slot.unpack);
}

void Ring::pump(const Queue& queue, std::uint64_t total_bytes) {
  constexpr std::size_t kUnpackingLag = 2;
  const std::uint64_t slot_bytes = machine_.options().ring_bytes / kSlots / kAlignment * kAlignment;
  const bool takes_many = total_bytes > 2 * piece_bytes_;
  Slot* packing = nullptr;
  while (!uploads_.at_end() || !downloads_.at_end()) {
    Slot& slot = slots_[next_slot_];
    slot.done.wait();
    slot.pack.clear();
    slot.unpack.clear();
    slot.transfers.clear();
    for (std::vector<Block>* legs : {&slot.first_legs, &slot.second_legs}) {
      legs->clear();
      legs->reserve(kMostBlocks);  // The transfers point into it.
    }
    const std::uint64_t first = next_slot_ * slot_bytes;
    at_ = first;
    fill(uploads_, first + piece_bytes_, slot);
    at_ = (at_ + kAlignment - 1) / kAlignment * kAlignment;
    fill(downloads_, std::min(at_ + piece_bytes_, first + slot_bytes), slot);

    copier_.start(slot.pack);
    if (packing != nullptr) send(*packing, queue, takes_many);
    packing = slot.pack.grains() == 0 ? nullptr : &slot;
    if (packing == nullptr) send(slot, queue, takes_many);
    start_unpacking(slots_[(next_slot_ + kSlots - kUnpackingLag) % kSlots]);
    next_slot_ = (next_slot_ + 1) % kSlots;
  }
  copier_.finish();
  if (packing != nullptr) send(*packing, queue, takes_many);
  for (std::size_t i = 0; i < kSlots; ++i) start_unpacking(slots_[(next_slot_ + i) % kSlots]);
  copier_.finish();
}

// A long list of equal blocks is laid out much faster as indexed items. Any other stays as it is.
Transfer Ring::as_indexed(const Transfer& list) {
  constexpr std::size_t kLongList = 512;
  if (list.blocks.size() < kLongList) return list;
  if (used_uniform_lists_ == uniform_lists_.size()) uniform_lists_.emplace_back();
  return uniform_lists_[used_uniform_lists_++]
      .index(list.from, list.to, list.blocks)
      .value_or(list);
}

// The helpers write items in any order, so repeated destinations on the host go first. Those on a
// GPU are left to the kernels.
void Ring::admit(const Transfer& transfer) {
  const bool is_upload = transfer.to.memory.is_gpu;
  Transfer turned = transfer.is_list()
                        ? as_indexed(transfer)
                        : facing(transfer, is_upload ? Side::source : Side::destination);
  if (transfer.indexing && !is_upload) turned.indexing = resolver_.winners(*turned.indexing);
  if (const detail::PageWork pages(turned); pages.grains() > 0) copier_.run(pages);
  if (is_upload || turned.from.memory.is_gpu) {
    (is_upload ? uploads_ : downloads_).transfers.push_back(turned);
  } else {
    between_hosts_.add(turned);
  }
}

void Ring::move(std::span<const Transfer* const> transfers, const Queue& queue) {
  const std::lock_guard lock(mutex_);
  std::uint64_t total_bytes = 0;
  std::uint64_t weight = 0;
  for (const Transfer* transfer : transfers) {
    total_bytes += about_bytes(*transfer);
    weight += detail::weight_of(*transfer);
  }
  copier_.expect(weight);

  for (Cursor* cursor : {&uploads_, &downloads_}) {
    cursor->transfers.clear();
    cursor->transfer = 0;
    cursor->piece = 0;
    cursor->byte = 0;
  }
  resolver_.clear();
  used_uniform_lists_ = 0;
  between_hosts_.clear();
  for (const Transfer* transfer : transfers) admit(*transfer);
  between_hosts_.stores = stores_for(between_hosts_);
  copier_.run(between_hosts_);
  if (uploads_.at_end() && downloads_.at_end()) return;

  // A small submission still takes several slots, so that packing and copying overlap.
  const std::uint64_t directions = uploads_.at_end() || downloads_.at_end() ? 1 : 2;
  const std::uint64_t share = std::min(machine_.options().ring_bytes / kSlots,
                                       std::max<std::uint64_t>(total_bytes / kSlots, 1 << 20));
  piece_bytes_ = share / directions / kAlignment * kAlignment;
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

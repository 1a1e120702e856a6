#pragma once

#include <deque>

#include "cuda/dispatcher.hpp"
#include "host/copier.hpp"

namespace copyplan::cuda {

/// Moves pageable memory through a bounded ring of pinned slots. While the caller lays one slot
/// out, the helpers pack or unpack another and the GPU works on the rest. Submissions take turns.
///
/// A slot holds bytes in the order of the host's side, so the CPU copies long runs and the GPU does
/// any permuting.
class Ring {
 public:
  Ring(Machine& machine, TablePool& tables)
      : machine_(machine), dispatcher_(machine, tables), copier_(machine.options().threads) {}

  /// The queue's earlier work has finished, as far as it touches these transfers, and their indices
  /// are on the host. Returns once all host memory has been read or written; the last uploads may
  /// still be under way.
  void move(std::span<const Transfer* const> transfers, const Queue& queue);

 private:
  static constexpr std::size_t kSlots = 8;

  struct Slot {
    detail::CopyWork pack;
    std::vector<Transfer> transfers;  // Between the slot and the GPUs.
    Event done;
    detail::CopyWork unpack;
    bool awaits_unpacking = false;
    std::vector<Block> first_legs;  // The two legs of the blocks of lists.
    std::vector<Block> second_legs;
  };
  struct Cursor {  // What is left of the uploads, or of the downloads.
    std::vector<Transfer> transfers;
    std::size_t transfer = 0;
    std::uint64_t piece = 0;  // Or block.
    std::uint64_t byte = 0;   // Of that block.

    [[nodiscard]] bool at_end() const { return transfer == transfers.size(); }
  };

  Transfer as_indexed(const Transfer& list);
  void admit(const Transfer& transfer);
  void pump(const Queue& queue, std::uint64_t total_bytes);
  void fill(Cursor& cursor, std::uint64_t stop, Slot& slot);
  bool take_blocks(Cursor& cursor, std::uint64_t stop, Slot& slot);
  bool take_piece(Cursor& cursor, std::uint64_t stop, Slot& slot);
  static void add_legs(const Transfer& first, const Transfer& second, Slot& slot);
  [[nodiscard]] Storage storage() const;
  void send(Slot& slot, const Queue& queue, bool is_one_of_many);
  void start_unpacking(Slot& slot);

  Machine& machine_;
  std::mutex mutex_;
  Dispatcher dispatcher_;
  PinnedBytes memory_;
  std::array<Slot, kSlots> slots_;
  std::size_t next_slot_ = 0;
  Cursor uploads_;
  Cursor downloads_;
  std::uint64_t piece_bytes_ = 0;  // The most that one direction takes of a slot.
  std::uint64_t at_ = 0;           // The next free byte of the slot being laid out.
  detail::CopyWork between_hosts_;
  detail::IndexResolver resolver_;
  std::deque<UniformList> uniform_lists_;
  std::size_t used_uniform_lists_ = 0;
  detail::HostCopier copier_;
};

}  // namespace copyplan::cuda

#pragma once

#include "memory/allocator.hpp"

namespace copyplan::detail::inline runtime {

/// One view that a launch needs.
struct Demand : BoxHook {
  ArrayState* array = nullptr;
  Memory memory{};
  Frame frame;  ///< A leader's grows to take in those that share its allocation.
  bool writes = false;
  Demand* leader = nullptr;  ///< Null if it leads.
  Pin pin;                   ///< The result.
};

/// Finds or makes the allocations of one launch. It may start the call over.
class Placer {
 public:
  /// Contents that move within a GPU do so on `stream`, which has the id `stream_id`.
  Placer(Core& core, Stream stream, std::uint64_t stream_id, bool is_prefetch = false);

  /// Demands that overlap get one allocation where either writes, or where that is smaller. If the
  /// launch does not fit otherwise, every allocation has just the size of its demands.
  void place(std::span<Demand> demands);
  /// Replaces an allocation that is much larger than its frame, if there is room.
  void compact(const Allocation& allocation);

 private:
  void pin_all(std::span<Demand> demands, bool is_tight);
  std::shared_ptr<Allocation> make(const Demand& demand, std::uint64_t owed_bytes,
                                   std::size_t sharers);
  std::shared_ptr<Allocation> merge(const Demand& demand,
                                    std::span<const std::shared_ptr<Allocation>> near,
                                    std::uint64_t owed_bytes);
  Frame frame_ahead(const Demand& demand, std::span<const std::shared_ptr<Allocation>> near,
                    std::uint64_t owed_bytes, std::size_t sharers);
  void absorb(Allocation& allocation);
  [[nodiscard]] std::uint64_t stream_for(Memory memory) const {
    return memory.is_gpu ? stream_id_ : kNoStream;
  }

  Core& core_;
  Allocator& allocator_;
  Stream stream_;
  std::uint64_t stream_id_;
  bool is_prefetch_;
};

/// Drops the allocations that this one has replaced, if they have since become useless. It never
/// waits.
void drop_leftovers(Core& core, Allocation& allocation);

}  // namespace copyplan::detail::inline runtime

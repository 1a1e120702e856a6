#pragma once

#include "access/fetcher.hpp"

namespace copyplan::detail::inline runtime {

class Allocator;

/// Keeps an allocation where it is. It must end with the lock held.
class Pin {
 public:
  Pin() = default;
  Pin(Pin&& other) noexcept = default;
  Pin& operator=(Pin other) noexcept {
    std::swap(allocator_, other.allocator_);
    std::swap(allocation_, other.allocation_);
    return *this;
  }
  ~Pin();

  [[nodiscard]] const std::shared_ptr<Allocation>& get() const { return allocation_; }
  Allocation* operator->() const { return allocation_.get(); }
  explicit operator bool() const { return allocation_ != nullptr; }

 private:
  friend Allocator;

  Allocator* allocator_ = nullptr;
  std::shared_ptr<Allocation> allocation_;
};

/// Makes, evicts and drops the allocations of arrays, within each memory's budget. What lies in
/// `host` or in the caller's memory is never evicted.
///
/// Whatever may evict or free may also start the call over; see `Lock`. A `stream` is the id of the
/// stream that will use the memory.
class Allocator {
 public:
  explicit Allocator(Core& core) : core_(core) {}

  Pool& pool(Memory memory) { return account(memory).pool; }
  void set_budget(Memory memory, std::uint64_t bytes);
  void trim_or_restart();
  /// The bytes that evictions could make available to an array, without taking what other arrays
  /// have just used.
  std::uint64_t reclaimable(Memory memory, const ArrayState& array);
  /// The bytes that evictions could make available at all.
  std::uint64_t most_available(Memory memory);

  /// Both evict until there is room, or throw `out_of_memory`. See `Pool`.
  Lease lease(Memory memory, std::uint64_t bytes, std::uint64_t stream);
  Storage allocate(Memory memory, std::uint64_t bytes);

  /// An allocation that holds nothing yet.
  std::shared_ptr<Allocation> make(ArrayState& array, Memory memory, const Frame& frame,
                                   std::uint64_t stream);
  /// The same without evicting. Null if there is no room.
  std::shared_ptr<Allocation> make_if_room(ArrayState& array, Memory memory, const Frame& frame,
                                           std::uint64_t stream);
  /// Storage in no directory, which goes back to the pool when its pin ends.
  Pin make_scratch(Memory memory, std::uint64_t bytes, std::uint64_t stream);
  /// Makes the caller's memory the array's home, holding all.
  void adopt_home(ArrayState& array, const Placement& placement);
  /// Makes sure that allocations in `host` cover the region.
  void make_on_host(ArrayState& array, const Region& region);
  /// Divides a region among the replicas that have room for it in a memory, which is `host` or the
  /// array's `home_memory`. The needs are sorted by replica.
  std::vector<Need> needs_in(ArrayState& array, Memory memory, const Region& region);
  /// The same for one box, whose allocations have been made.
  static void divide(ArrayState& array, Memory memory, const Box& box,
                     const std::function<void(Allocation&, const Box&)>& see);

  Pin pin(std::shared_ptr<Allocation> allocation, bool is_prefetch = false) noexcept;
  /// Whether an access relies on it, or on what it holds.
  [[nodiscard]] static bool is_in_use(const Allocation& allocation);
  /// What no other allocation holds.
  [[nodiscard]] static Region held_only_by(const Allocation& allocation);

  /// Writes back what only it holds, and drops it.
  void evict(const std::shared_ptr<Allocation>& allocation);
  /// Waits until it can be dropped: for the copies that are being submitted and, where a failure
  /// can be mended, for those that were made from it.
  void settle_or_restart(Allocation& allocation);
  /// Takes a settled allocation out of the directory. Others hold all that it holds.
  void drop(Allocation& allocation);
  /// Takes an allocation from an array whose directory is given up.
  void detach(Allocation& allocation) noexcept;
  /// The same for all of them. It waits for the work on the caller's memory, without the lock.
  void clear(ArrayState& array) noexcept;

 private:
  friend Pin;

  struct Account {
    Account(Core& core, Memory memory);

    Pool pool;
    EvictionOrder order;
    List<Allocation, &Allocation::in_account> allocations;  // For messages.
  };

  Account& account(Memory memory) {
    return accounts_.try_emplace(memory, core_, memory).first->second;
  }
  template <class Take>
  auto with_evictions(Memory memory, std::uint64_t bytes, Take take);
  bool evict_one(Memory memory, const ArrayState* owner = nullptr);
  void make_room_for_ids(ArrayState& array, Memory memory, const Frame& frame);
  std::shared_ptr<Allocation> furnish(ArrayState& array, const Frame& frame, Lease lease,
                                      std::uint64_t last_use);
  void enrol(ArrayState& array, const std::shared_ptr<Allocation>& allocation);
  void make_compact_on_host(ArrayState& array, const Region& region);
  void unpin(Allocation& allocation) noexcept;
  void inherit_marks(Allocation& allocation) const;
  void give_back(Allocation& allocation) const noexcept;
  [[noreturn]] void refuse(Memory memory, std::uint64_t bytes);

  Core& core_;
  std::map<Memory, Account> accounts_;
};

}  // namespace copyplan::detail::inline runtime

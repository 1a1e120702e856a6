#pragma once

#include <array>
#include <functional>
#include <unordered_map>

#include "list.hpp"

namespace copyplan::detail::inline runtime {

/// What an `EvictionOrder` knows of one allocation. Times count the launches in its memory.
struct Usage {
  std::uint64_t key = 0;  ///< The same when the same elements come back after an eviction.
  std::uint64_t owner = 0;
  std::uint64_t bytes = 0;
  std::uint64_t last = 0;
  std::uint64_t gap = 0;  ///< Between the last two uses. Zero if there has been one.
  std::uint64_t due = 0;  ///< When the next is expected. Zero after a prefetch.
  bool was_written = false;
  ListHook in_order_of_use;
  ListHook among_recent;
  SetHook in_order_of_due;
};

/// Chooses what to evict from one memory, in logarithmic time.
///
/// The least recently used allocation goes if it has stayed away for longer than expected. If it
/// has not, the program is probably in a cycle, where that allocation is the next to be needed; the
/// one that is due last goes instead. Those of the latest launches are spared, so that copies into
/// their room need not wait for kernels.
class EvictionOrder {
 public:
  /// The last use of an evicted allocation that is wanted again, or zero.
  std::uint64_t recall(std::uint64_t key) noexcept;
  void note_use(Usage& usage, bool is_prefetch) noexcept;
  /// The next use belongs to a new launch.
  void end_launch() noexcept { has_launch_ended_ = true; }
  /// Lets an allocation be chosen.
  void offer(Usage& usage) noexcept;
  void withdraw(Usage& usage) noexcept;
  /// Call it at an eviction.
  void remember(const Usage& usage);

  /// The best of those on offer that pass the test, or null.
  Usage* choose(const std::function<bool(Usage&)>& may_go);

  [[nodiscard]] std::uint64_t offered_bytes() const { return offered_bytes_; }
  /// The part of those bytes that other owners have just used, and are likely to use again.
  [[nodiscard]] std::uint64_t bytes_just_used_by_others(std::uint64_t owner) const;

 private:
  void start_launch() noexcept;
  [[nodiscard]] bool is_in_flight(const Usage& usage) const;

  std::uint64_t now_ = 1;
  bool has_launch_ended_ = false;
  std::uint64_t cycle_ = 0;  // How long the last evicted allocation to come back stayed away.
  std::uint64_t offered_bytes_ = 0;
  std::uint64_t offered_count_ = 0;
  List<Usage, &Usage::in_order_of_use> by_use_;
  List<Usage, &Usage::among_recent> recent_;  // These are sorted by `due` only when it matters.
  SortedList<Usage, &Usage::in_order_of_due, &Usage::due> by_due_;
  // The last uses of evicted allocations, by key: the newer ones, and those that are forgotten
  // next.
  std::array<std::unordered_map<std::uint64_t, std::uint64_t>, 2> evicted_;
};

}  // namespace copyplan::detail::inline runtime

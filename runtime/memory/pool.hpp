#pragma once

#include <memory>

#include "copyplan/planner/request.hpp"
#include "list.hpp"
#include "order/lock.hpp"
#include "order/mark.hpp"

namespace copyplan::detail::inline runtime {

class History;
class Pool;

/// One allocation of the backend's, which a pool lends out again and again.
struct Chunk {
  Pool* pool = nullptr;
  Storage storage;
  std::uint64_t size = 0;    ///< Of the whole chunk, which `storage` may fall short of.
  std::vector<Mark> marks;   ///< Queued work that may still use it. A new user must follow that.
  ListHook in_order_of_age;  ///< These two list it while it is spare.
  SetHook in_order_of_size;
};

struct GiveBack {
  void operator()(Chunk* chunk) const noexcept;
};
/// A chunk on loan. It must end with the lock held, and its marks up to date.
using Lease = std::unique_ptr<Chunk, GiveBack>;

/// Keeps one memory's budget, and the spare chunks that fit into it. A spare chunk is reused in
/// stream order, so neither giving one back nor taking one waits for a device.
class Pool {
 public:
  Pool(Backend& backend, Lock& lock, const History& history, Memory memory)
      : backend_(backend), lock_(lock), history_(history), memory_(memory) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  [[nodiscard]] std::uint64_t budget() const { return budget_; }
  [[nodiscard]] std::uint64_t used() const { return used_; }
  [[nodiscard]] std::uint64_t room() const { return budget_ - used_; }
  /// No more than this is in use.
  void set_budget_or_restart(std::uint64_t bytes);

  /// For work on the stream with this id. Null if the budget or the memory is full.
  Lease take_or_restart(std::uint64_t bytes, std::uint64_t stream);
  /// The same for storage that is the caller's to `deallocate`, and then to `forget`.
  std::optional<Storage> allocate_or_restart(std::uint64_t bytes);
  void forget(std::uint64_t bytes) noexcept { used_ -= bytes; }
  /// Ends a loan, and leaves the chunk's storage to the caller.
  void disown(Lease lease) noexcept;
  /// Frees all spare chunks.
  void trim_or_restart();

 private:
  friend GiveBack;

  void give_back(Chunk& chunk) noexcept;
  Lease lend(Chunk& chunk, std::uint64_t bytes);
  Chunk* find_spare(std::uint64_t bytes, std::optional<std::uint64_t> stream);
  template <class Allocate>
  std::optional<Storage> allocate_if_room(std::uint64_t bytes, Allocate allocate);
  bool free_some_or_restart();
  void free_excess_or_restart(std::uint64_t bytes);
  void free_or_restart(Chunk& chunk);

  Backend& backend_;
  Lock& lock_;
  const History& history_;
  Memory memory_;
  std::uint64_t budget_ = kNoCap;
  std::uint64_t used_ = 0;
  std::uint64_t most_used_ = 0;
  std::uint64_t spare_ = 0;
  std::uint64_t freeing_ = 0;  // By threads that have let go of the lock.
  List<Chunk, &Chunk::in_order_of_age> by_age_;
  SortedList<Chunk, &Chunk::in_order_of_size, &Chunk::size> by_size_;
};

}  // namespace copyplan::detail::inline runtime

#pragma once

#include <set>

#include "core.hpp"

namespace copyplan::detail {

/// Hands out memory within the budgets: it makes, combines and evicts replicas. A replica in the
/// host's memory is an array's home, which is never evicted.
///
/// Whatever may evict may also start the call over; see `Lock`.
class Allocator {
 public:
  explicit Allocator(Core& core) : core_(core) {
    for (const auto& [memory, bytes] : core.options.budgets) accounts_[memory].budget = bytes;
  }

  /// Evicts the least recently used replicas that are not in use, until there is room.
  Storage allocate(Memory memory, std::uint64_t bytes);

  /// Takes storage out of the budget without freeing it.
  void disown(const Storage& storage) noexcept { account_of(storage).used -= storage.bytes; }
  void set_budget(Memory memory, std::uint64_t bytes);
  [[nodiscard]] std::uint64_t used(Memory memory) { return accounts_[memory].used; }

  const std::shared_ptr<Resident>& home(ArrayState& array);
  /// Makes the caller's memory the home, holding all.
  void adopt_home(ArrayState& array, void* data);
  /// A replica whose window covers the box.
  std::shared_ptr<Resident> find_or_make(ArrayState& array, Memory memory, const Box& box);

  /// Whether an access relies on it, or on what it holds.
  [[nodiscard]] static bool is_in_use(const Resident& resident);
  /// Writes back what only it holds, and frees it.
  void evict(std::shared_ptr<Resident> resident) {
    Lock::restart_if(release(empty(std::move(resident))));
  }
  /// Takes a replica from its array, whatever it holds. Its last access frees it.
  void orphan(std::shared_ptr<Resident> resident);
  /// Ends an access's hold on a replica. It may let go of the lock.
  void unpin(Resident& resident) noexcept;
  /// Frees all of an array's replicas, whatever they hold. It lets go of the lock.
  void clear(ArrayState& array) noexcept;

 private:
  struct Account {
    std::uint64_t budget = kNoCap;
    std::uint64_t used = 0;
    std::uint64_t releases_begun = 0;  // Bytes count as used until their release has ended.
    std::uint64_t releases_ended = 0;
    std::set<std::shared_ptr<Resident>> residents;
  };

  Account& account_of(const Storage& storage) { return accounts_.find(storage.memory)->second; }
  void make_room_for_id(ArrayState& array);
  std::shared_ptr<Resident> make(ArrayState& array, Memory memory, const Box& window);
  std::shared_ptr<Resident> enrol_new(ArrayState& array, const Placement& placement);
  std::shared_ptr<Resident> enrol(ArrayState& array, const Placement& placement, bool holds_all);
  std::shared_ptr<Resident> combine(ArrayState& array, Memory memory, const Box& box);
  void absorb_parts(const std::shared_ptr<Resident>& whole);
  std::optional<Storage> allocate_if_room(Memory memory, std::uint64_t bytes);
  std::shared_ptr<Resident> next_victim(const Account& account);
  bool release(const Storage& storage) noexcept;
  void end_release(const Storage& storage) noexcept;
  Storage empty(std::shared_ptr<Resident> resident);
  Storage drop(std::shared_ptr<Resident> resident);
  void settle_or_restart(const std::shared_ptr<Resident>& resident);
  static std::shared_ptr<Resident> least_recently_used(const auto& residents);
  [[noreturn]] void refuse(Memory memory, std::uint64_t bytes, bool by_budget);

  Core& core_;
  std::map<Memory, Account> accounts_;
  std::uint64_t clock_ = 0;
};

}  // namespace copyplan::detail

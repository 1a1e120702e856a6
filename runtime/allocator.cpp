#include "allocator.hpp"

#include "common/fail.hpp"

namespace copyplan::detail {

bool Allocator::is_in_use(const Resident& resident) {
  bool in_use = resident.pins > 0;
  // An open writer may yet be abandoned, and no copy may race with it.
  for (const Touch* touch : resident.array->open) {
    if (!touch->writes) continue;
    resident.array->directory.for_each_cell(
        intersection(touch->region.bounds(), resident.window()),
        [&](const Box& cell, std::span<const ReplicaId> holders) {
          in_use = in_use || (std::ranges::binary_search(holders, resident.id) &&
                              overlaps(touch->region, Region(cell)));
        });
  }
  return in_use;
}

std::shared_ptr<Resident> Allocator::least_recently_used(const auto& residents) {
  std::shared_ptr<Resident> found;
  for (const std::shared_ptr<Resident>& resident : residents) {
    if (!resident || resident->memory() == host() ||
        (found && found->last_use < resident->last_use))
      continue;
    if (!is_in_use(*resident)) found = resident;
  }
  return found;
}

void Allocator::refuse(Memory memory, std::uint64_t bytes, bool by_budget) {
  const Account& account = accounts_[memory];
  std::map<std::string, std::uint64_t> arrays;
  std::uint64_t in_buffers = account.used;
  for (const auto& resident : account.residents) {
    arrays[resident->array->options.name] += resident->placement.storage.bytes;
    in_buffers -= resident->placement.storage.bytes;
  }
  std::string holders = text("buffers hold ", in_buffers, " bytes");
  for (const auto& [name, held] : arrays) holders += text(", \"", name, "\" holds ", held);
  fail(ErrorCode::out_of_memory, "no room for ", bytes, " bytes in ", memory,
       by_budget ? text(", whose budget is ", account.budget) : ", which is full",
       ", and nothing more can be evicted: ", holders);
}

std::optional<Storage> Allocator::allocate_if_room(Memory memory, std::uint64_t bytes) {
  Account& account = accounts_[memory];
  if (bytes > account.budget - account.used) return std::nullopt;
  try {
    const Storage storage = core_.backend.allocate(memory, bytes);
    account.used += bytes;
    return storage;
  } catch (const Error& error) {
    if (error.code != ErrorCode::out_of_memory) throw;
    return std::nullopt;
  }
}

// What other threads are freeing may be room enough, so that is waited for first.
std::shared_ptr<Resident> Allocator::next_victim(const Account& account) {
  std::shared_ptr<Resident> victim = least_recently_used(account.residents);
  if (!victim || core_.lock.may_let_go()) {
    const std::uint64_t begun = account.releases_begun;
    Lock::restart_if(core_.lock.wait_while([&] { return account.releases_ended < begun; }));
  }
  return victim;
}

Storage Allocator::allocate(Memory memory, std::uint64_t bytes) {
  const Account& account = accounts_[memory];
  if (bytes > account.budget) refuse(memory, bytes, true);
  while (true) {
    if (const std::optional<Storage> storage = allocate_if_room(memory, bytes)) return *storage;
    const std::shared_ptr<Resident> victim = next_victim(account);
    if (!victim) refuse(memory, bytes, bytes > account.budget - account.used);
    // Freeing would wait for the whole device, and a sweep in tiles wants the same size again.
    const Storage freed = empty(victim);
    if (freed.bytes == bytes) return freed;
    Lock::restart_if(release(freed));
  }
}

// Returns whether others have had a turn.
bool Allocator::release(const Storage& storage) noexcept {
  ++account_of(storage).releases_begun;
  const bool is_disturbed = core_.lock.let_go_for([&] { core_.backend.deallocate(storage); });
  end_release(storage);
  return is_disturbed;
}

void Allocator::end_release(const Storage& storage) noexcept {
  ++account_of(storage).releases_ended;
  disown(storage);
  core_.lock.notify();
}

void Allocator::set_budget(Memory memory, std::uint64_t bytes) {
  Account& account = accounts_[memory];
  while (account.used > bytes) {
    const std::shared_ptr<Resident> victim = next_victim(account);
    if (!victim)
      fail(ErrorCode::out_of_memory, account.used, " bytes are in use in ", memory,
           ", more than a budget of ", bytes);
    evict(victim);
  }
  account.budget = bytes;
}

std::shared_ptr<Resident> Allocator::enrol(ArrayState& array, const Placement& placement,
                                           bool holds_all) {
  const auto resident = std::make_shared<Resident>();
  *resident = {&array, 0, array.directory.shape(), placement, holds_all, false, ++clock_, 0, {},
               {},     0};
  const auto free = static_cast<std::size_t>(std::ranges::find(array.residents, nullptr) -
                                             array.residents.begin());
  array.placements.resize(std::max(array.placements.size(), free + 1));
  array.residents.resize(array.placements.size());
  std::set<std::shared_ptr<Resident>>& listed = accounts_[resident->memory()].residents;
  std::set<std::shared_ptr<Resident>> entry{resident};
  const Box& window = resident->window();
  resident->id = array.directory.add_replica(
      {.memory = resident->memory(), .window = window, .valid = holds_all ? window : Ranges()});
  if (!holds_all) listed.merge(entry);
  array.placements[resident->id] = placement;
  return array.residents[resident->id] = resident;
}

// Frees the storage if it fails.
std::shared_ptr<Resident> Allocator::enrol_new(ArrayState& array, const Placement& placement) {
  try {
    return enrol(array, placement, false);
  } catch (...) {
    release(placement.storage);
    throw;
  }
}

// One id stays free for the home, which an eviction may need.
void Allocator::make_room_for_id(ArrayState& array) {
  const auto count = static_cast<std::size_t>(
      std::ranges::count_if(array.residents, [](const auto& r) { return r != nullptr; }));
  if (count + (array.home ? 0 : 1) < 1024) return;
  const std::shared_ptr<Resident> victim = least_recently_used(array.residents);
  if (!victim)
    fail(ErrorCode::too_large, "\"", array.options.name, "\" has ", count, " replicas in use");
  evict(victim);
}

std::shared_ptr<Resident> Allocator::make(ArrayState& array, Memory memory, const Box& window) {
  const Layout layout(array.directory.shape(), window);
  return enrol_new(array, {allocate(memory, layout.bytes()), layout});
}

const std::shared_ptr<Resident>& Allocator::home(ArrayState& array) {
  if (!array.home) array.home = make(array, host(), array.directory.shape().whole());
  return array.home;
}

void Allocator::adopt_home(ArrayState& array, void* data) {
  const Layout dense(array.directory.shape());
  array.home = enrol(array, {{host(), data, dense.bytes()}, dense}, true);
}

// One replica in place of those that the box overlaps, if that takes no more memory than one beside
// them, and needs no eviction.
std::shared_ptr<Resident> Allocator::combine(ArrayState& array, Memory memory, const Box& box) {
  std::vector<std::shared_ptr<Resident>> parts;
  Box window = box;
  Index apart = box.size();
  for (const auto& resident : array.residents) {
    if (!resident || resident->memory() != memory || !overlaps(resident->window(), box) ||
        is_in_use(*resident))
      continue;
    if (hull(window, resident->window()).size() - resident->window().size() > apart) continue;
    window = hull(window, resident->window());
    apart += resident->window().size();
    parts.push_back(resident);
  }
  if (parts.empty()) return nullptr;
  const Layout layout(array.directory.shape(), window);
  const std::optional<Storage> storage = allocate_if_room(memory, layout.bytes());
  if (!storage) return nullptr;
  std::shared_ptr<Resident> whole = enrol_new(array, {*storage, layout});
  whole->parts = std::move(parts);
  whole->maker = core_.lock.ticket();
  return whole;
}

// A part leaves the list only once it is dealt with, so a call that starts over takes up the rest.
void Allocator::absorb_parts(const std::shared_ptr<Resident>& whole) {
  for (; !whole->parts.empty(); whole->parts.pop_back()) {
    const std::shared_ptr<Resident> part = whole->parts.back();
    if (part->array == nullptr || is_in_use(*part)) continue;
    settle_or_restart(part);
    const std::vector<Box> held = part->array->directory.valid_boxes(part->id);
    const Request move{whole->id, std::span(held)};
    core_.fetch_now_or_restart({part->array, {&move, 1}});
    Lock::restart_if(release(drop(part)));
  }
}

std::shared_ptr<Resident> Allocator::find_or_make(ArrayState& array, Memory memory,
                                                  const Box& box) {
  if (memory == host()) return home(array);
  std::shared_ptr<Resident> found;
  for (const auto& resident : array.residents) {
    const bool is_fresher = resident && (!found || resident->last_use > found->last_use);
    if (is_fresher && resident->memory() == memory && covers(resident->window(), box))
      found = resident;
  }
  if (!found) {
    make_room_for_id(array);
    found = combine(array, memory, box);
  }
  if (!found) found = make(array, memory, box);
  found->last_use = ++clock_;
  if (found->maker == core_.lock.ticket()) absorb_parts(found);
  return found;
}

// Afterwards what the directory says of the replica, and of copies made from it, is certain.
void Allocator::settle_or_restart(const std::shared_ptr<Resident>& resident) {
  const Region all(resident->window());
  Lock::restart_if(core_.submissions.wait_for(*resident->array, all));
  core_.await_or_restart(std::array{Touch{resident, all, true, true}});
}

// Its elements have other holders, and it is in no work that has not finished.
// NOLINTNEXTLINE(performance-unnecessary-value-param): the caller's pointer may be cleared here.
Storage Allocator::drop(std::shared_ptr<Resident> resident) {
  settle_or_restart(resident);
  ArrayState& array = *resident->array;
  array.directory.drop(resident->id);
  array.residents[resident->id] = nullptr;
  array.placements[resident->id] = {};
  account_of(resident->placement.storage).residents.erase(resident);
  resident->array = nullptr;
  return resident->placement.storage;
}

// Returns its storage, which still counts as used.
Storage Allocator::empty(std::shared_ptr<Resident> resident) {
  settle_or_restart(resident);
  ArrayState& array = *resident->array;
  std::vector<Box> only_here;
  array.directory.for_each_cell(resident->window(),
                                [&](const Box& cell, std::span<const ReplicaId> holders) {
                                  if (holders.size() == 1 && holders[0] == resident->id)
                                    only_here.push_back(cell);
                                });
  if (!only_here.empty()) {
    const Request save{home(array)->id, std::span(only_here)};
    core_.fetch_now_or_restart({&array, {&save, 1}});
  }
  LinkCounters& link = core_.counters[{resident->memory(), host()}];
  const Storage storage = drop(std::move(resident));
  ++link.evictions;
  return storage;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the caller's pointer may be cleared here.
void Allocator::orphan(std::shared_ptr<Resident> resident) {
  ArrayState& array = *resident->array;
  array.directory.drop(resident->id);
  array.residents[resident->id] = nullptr;
  array.placements[resident->id] = {};
  account_of(resident->placement.storage).residents.erase(resident);
  resident->array = nullptr;
  resident->is_orphan = true;
}

void Allocator::unpin(Resident& resident) noexcept {
  if (--resident.pins == 0 && resident.is_orphan) release(resident.placement.storage);
}

void Allocator::clear(ArrayState& array) noexcept {
  core_.submissions.wait_for(array, Region(array.directory.shape().whole()));
  std::vector<std::shared_ptr<Resident>> residents = std::exchange(array.residents, {});
  array.placements.clear();
  array.home.reset();
  std::erase(residents, nullptr);
  for (const std::shared_ptr<Resident>& resident : residents) {
    resident->array = nullptr;
    if (resident->is_callers) continue;
    Account& account = account_of(resident->placement.storage);
    account.residents.erase(resident);
    resident->is_orphan = resident->pins > 0;
    if (!resident->is_orphan) ++account.releases_begun;
  }
  std::erase_if(residents, [](const auto& resident) { return resident->is_orphan; });
  core_.lock.let_go_for([&] {
    for (const std::shared_ptr<Resident>& resident : residents) {
      // The caller may free its memory next, so even failed work must have ended.
      for (const Resident::Pending& pending : resident->pending)
        has_passed_well(pending.mark.fence);
      if (!resident->is_callers) core_.backend.deallocate(resident->placement.storage);
    }
  });
  for (const std::shared_ptr<Resident>& resident : residents) {
    if (!resident->is_callers) end_release(resident->placement.storage);
  }
}

}  // namespace copyplan::detail

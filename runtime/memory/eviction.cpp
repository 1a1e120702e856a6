// The part of the allocator that makes room.

#include "common/fail.hpp"
#include "core.hpp"

namespace copyplan::detail::inline runtime {
namespace {

std::uint64_t stream_of_last_write(const Allocation& allocation) {
  const std::vector<Resident::Pending>& pending = allocation.main()->pending;
  const auto last =
      std::find_if(pending.rbegin(), pending.rend(), std::mem_fn(&Resident::Pending::writes));
  return last == pending.rend() ? kNoStream : last->mark.stream;
}

}  // namespace

bool Allocator::is_in_use(const Allocation& allocation) {
  if (allocation.pins > 0) return true;
  // An open writer may yet be abandoned, and no copy may race with it.
  const ArrayState& array = *allocation.array;
  return std::ranges::any_of(allocation.residents, [&](const std::shared_ptr<Resident>& resident) {
    const auto is_held = [&](std::span<const ReplicaId> holders) {
      return std::ranges::binary_search(holders, resident->id);
    };
    return array.open_writes.find(resident->window(), [&](const OpenRegion& writer) {
      const Box common = intersection(writer.region.bounds(), resident->window());
      return writer.allocation != nullptr && overlaps(writer.region, array.where(common, is_held));
    });
  });
}

Region Allocator::held_only_by(const Allocation& allocation) {
  const ArrayState& array = *allocation.array;
  const auto is_only_here = [&](std::span<const ReplicaId> holders) {
    return !holders.empty() && std::ranges::all_of(holders, [&](ReplicaId id) {
      return array.residents[id]->allocation == &allocation;
    });
  };
  Region region;
  for (const std::shared_ptr<Resident>& resident : allocation.residents)
    region = united(region, array.where(resident->window(), is_only_here));
  return region;
}

void Allocator::settle_or_restart(Allocation& allocation) {
  const bool may_need_again = allocation.has_fed && !core_.backend.failures_are_lasting();
  if (!may_need_again && core_.submissions.empty()) return;
  std::vector<Touch> all;
  for (const std::shared_ptr<Resident>& resident : allocation.residents) {
    all.push_back({resident, Region(resident->window()), true, true});
    Lock::restart_if(core_.submissions.wait_for(*allocation.array, all.back().region));
  }
  if (may_need_again) core_.await_or_restart(all);
  allocation.has_fed = false;
}

void Allocator::evict(const std::shared_ptr<Allocation>& allocation) {
  ArrayState& array = *allocation->array;
  const Memory memory = allocation->memory();
  settle_or_restart(*allocation);
  if (const Region results = held_only_by(*allocation); !results.empty()) {
    const std::vector<Need> needs = needs_in(array, array.home_memory(), results);
    const Lane lane = core_.lanes.for_write_backs(memory, stream_of_last_write(*allocation));
    Lock::restart_if(core_.submissions.wait_for(*lane));
    Lock::restart_if(core_.fetch(std::array{Reads{&array, needs}}, *lane));
    settle_or_restart(*allocation);
  }
  LinkCounters& link = core_.counters[{memory, host()}];
  account(memory).order.remember(*allocation);
  drop(*allocation);
  ++link.evictions;
}

bool Allocator::evict_one(Memory memory, const ArrayState* owner) {
  Usage* const chosen = account(memory).order.choose([&](Usage& usage) {
    const auto& allocation = static_cast<const Allocation&>(usage);
    return (owner == nullptr || allocation.array == owner) && !is_in_use(allocation);
  });
  if (chosen == nullptr) return false;
  const std::shared_ptr<Allocation> victim = static_cast<Allocation*>(chosen)->self;
  evict(victim);
  return true;
}

std::uint64_t Allocator::most_available(Memory memory) {
  return pool(memory).room() + account(memory).order.offered_bytes();
}

std::uint64_t Allocator::reclaimable(Memory memory, const ArrayState& array) {
  return most_available(memory) - account(memory).order.bytes_just_used_by_others(array.serial);
}

void Allocator::refuse(Memory memory, std::uint64_t bytes) {
  const Account& own = account(memory);
  std::map<std::string, std::uint64_t> arrays;
  std::uint64_t in_buffers = own.pool.used();
  for (const Allocation& allocation : own.allocations) {
    arrays[allocation.array->quoted()] += allocation.bytes;
    in_buffers -= allocation.bytes;
  }
  std::string holders = text("buffers hold ", in_buffers, " bytes");
  for (const auto& [name, held] : arrays) holders += text(", ", name, " holds ", held);
  const bool is_over_budget = bytes > own.pool.room();
  fail(ErrorCode::out_of_memory, "no room for ", bytes, " bytes in ", memory,
       is_over_budget ? text(", whose budget is ", own.pool.budget()) : ", which is full",
       ", and nothing more can be evicted: ", holders);
}

template <class Take>
auto Allocator::with_evictions(Memory memory, std::uint64_t bytes, Take take) {
  if (bytes > pool(memory).budget()) refuse(memory, bytes);
  while (true) {
    if (auto taken = take(pool(memory))) return taken;
    if (!evict_one(memory)) refuse(memory, bytes);
  }
}

Lease Allocator::lease(Memory memory, std::uint64_t bytes, std::uint64_t stream) {
  return with_evictions(memory, bytes,
                        [&](Pool& own) { return own.take_or_restart(bytes, stream); });
}

Storage Allocator::allocate(Memory memory, std::uint64_t bytes) {
  return *with_evictions(memory, bytes, [&](Pool& own) { return own.allocate_or_restart(bytes); });
}

void Allocator::set_budget(Memory memory, std::uint64_t bytes) {
  Pool& own = pool(memory);
  while (own.used() > bytes) {
    if (evict_one(memory)) continue;
    fail(ErrorCode::out_of_memory, own.used(), " bytes are in use in ", memory,
         ", more than a budget of ", bytes);
  }
  own.set_budget_or_restart(bytes);
}

}  // namespace copyplan::detail::inline runtime

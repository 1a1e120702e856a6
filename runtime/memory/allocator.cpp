// Making allocations, and giving their memory back. eviction.cpp has the rest of the allocator.

#include "memory/allocator.hpp"

#include "common/fail.hpp"
#include "core.hpp"

namespace copyplan::detail::inline runtime {
namespace {

// So many of a directory's ids are kept for write-backs, which must not fail for lack of one.
constexpr std::size_t kSpareIds = 1024;

// Dense, with the axes in the order that the caller's memory has, so that no copy transposes.
Strides strides_for(const ArrayState& array, const Frame& frame) {
  const Shape& shape = array.directory.shape();
  const Strides& given = array.options.strides;
  const auto is_faster = [&](std::size_t a, std::size_t b) {
    return given.empty() || given[a] == given[b] ? a > b : given[a] < given[b];
  };
  std::array<Index, kMaxRank> strides{};
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    strides[axis] = shape.element_bytes();
    for (std::size_t other = 0; other < shape.rank(); ++other) {
      if (is_faster(other, axis)) strides[axis] *= frame.extent(other);
    }
  }
  return std::span<const Index>(strides).first(shape.rank());
}

std::uint64_t key_of(const ArrayState& array, const Frame& frame) {
  constexpr std::uint64_t kMixer = 0x9e3779b97f4a7c15;
  std::uint64_t key = array.serial;
  for (const Range range : frame.inside.axes()) {
    key = (std::rotl(key, 29) ^ range.begin) * kMixer;
    key = (std::rotl(key, 29) ^ range.end) * kMixer;
  }
  return key;
}

std::uint64_t bytes_of(const ArrayState& array, const Frame& frame) {
  return frame.size() * array.directory.shape().element_bytes();
}

void add_resident(Allocation& allocation, const Placement& placement) {
  auto resident = std::make_shared<Resident>();
  resident->allocation = &allocation;
  resident->placement = placement;
  allocation.residents.push_back(std::move(resident));
}

bool is_evictable(const Allocation& allocation) {
  return allocation.array != nullptr && allocation.lease && allocation.memory() != host();
}

}  // namespace

Pin::~Pin() {
  if (allocation_) allocator_->unpin(*allocation_);
}

Allocator::Account::Account(Core& core, Memory memory)
    : pool(core.backend, core.lock, core.history, memory) {}

void Allocator::trim_or_restart() {
  for (auto& [memory, each] : accounts_) each.pool.trim_or_restart();
}

// Work on the chunk's earlier life counts as a write of all of it, which new work must follow.
void Allocator::inherit_marks(Allocation& allocation) const {
  for (const Mark& mark : allocation.lease->marks) {
    if (core_.history.is_forgotten(mark)) continue;
    for (const std::shared_ptr<Resident>& resident : allocation.residents)
      resident->pending.push_back({Region(resident->window()), true, mark});
  }
}

void Allocator::give_back(Allocation& allocation) const noexcept {
  if (!allocation.lease) return;
  allocation.lease->marks.clear();
  for (const std::shared_ptr<Resident>& resident : allocation.residents) {
    try {
      core_.history.find_uses(*resident, allocation.lease->marks);
    } catch (const std::bad_alloc&) {
      for (const Resident::Pending& pending : resident->pending) outlast(pending.mark.fence);
    }
  }
  allocation.lease.reset();
}

void Allocator::enrol(ArrayState& array, const std::shared_ptr<Allocation>& allocation) {
  // All that can fail comes first. A new replica gets the lowest free id.
  const Memory memory = allocation->memory();
  Account& own = account(memory);
  Placed& placed = array.placed[memory];
  const std::size_t ids =
      std::max(array.residents.size(), array.resident_count + allocation->residents.size());
  array.placements.resize(ids);
  array.residents.resize(ids);
  std::size_t added = 0;
  try {
    for (const std::shared_ptr<Resident>& resident : allocation->residents) {
      Replica replica = replica_with(resident->placement.layout);
      replica.memory = memory;
      if (!allocation->lease) replica.valid = resident->window();
      resident->id = array.directory.add_replica(replica);
      ++added;
    }
  } catch (...) {
    while (added-- > 0) insist([&] { array.directory.drop(allocation->residents[added]->id); });
    throw;
  }

  for (const std::shared_ptr<Resident>& resident : allocation->residents) {
    resident->array = &array;
    array.residents[resident->id] = resident;
    array.placements[resident->id] = resident->placement;
  }
  array.resident_count += added;
  placed.bytes += allocation->bytes;
  allocation->array = &array;
  allocation->self = allocation;
  if (!allocation->frame.inside.empty()) placed.insert(*allocation, allocation->frame.inside);
  if (allocation->lease) own.allocations.push_back(*allocation);
  if (is_evictable(*allocation)) own.order.offer(*allocation);
}

std::shared_ptr<Allocation> Allocator::furnish(ArrayState& array, const Frame& frame, Lease lease,
                                               std::uint64_t last_use) {
  const auto allocation = std::make_shared<Allocation>();
  const Storage storage = lease->storage;
  allocation->frame = frame;
  allocation->lease = std::move(lease);
  allocation->key = key_of(array, frame);
  allocation->owner = array.serial;
  allocation->bytes = storage.bytes;
  allocation->last = last_use;
  for (const LocalPiece& piece :
       pieces_of(frame, array.directory.shape(), strides_for(array, frame))) {
    const Storage rest{storage.memory, static_cast<std::byte*>(storage.data) + piece.offset,
                       storage.bytes - piece.offset};
    add_resident(*allocation, {rest, piece.layout});
  }
  inherit_marks(*allocation);
  enrol(array, allocation);
  return allocation;
}

void Allocator::make_room_for_ids(ArrayState& array, Memory memory, const Frame& frame) {
  if (memory == host()) return;
  const std::size_t ids = frame.wraps() ? pieces_of(frame, array.directory.shape()).size() : 1;
  while (array.resident_count + ids + kSpareIds > kMaxReplicas) {
    if (!evict_one(memory, &array))
      fail(ErrorCode::too_large, array.quoted(), " has ", array.resident_count, " replicas in use");
  }
}

std::shared_ptr<Allocation> Allocator::make(ArrayState& array, Memory memory, const Frame& frame,
                                            std::uint64_t stream) {
  const std::uint64_t last_use = account(memory).order.recall(key_of(array, frame));
  make_room_for_ids(array, memory, frame);
  return furnish(array, frame, lease(memory, bytes_of(array, frame), stream), last_use);
}

std::shared_ptr<Allocation> Allocator::make_if_room(ArrayState& array, Memory memory,
                                                    const Frame& frame, std::uint64_t stream) {
  if (array.resident_count + kSpareIds >= kMaxReplicas) return nullptr;
  Lease taken = pool(memory).take_or_restart(bytes_of(array, frame), stream);
  return taken ? furnish(array, frame, std::move(taken), 0) : nullptr;
}

Pin Allocator::make_scratch(Memory memory, std::uint64_t bytes, std::uint64_t stream) {
  const auto allocation = std::make_shared<Allocation>();
  allocation->lease = lease(memory, bytes, stream);
  add_resident(*allocation, {allocation->lease->storage, Layout(Shape({bytes}, 1))});
  inherit_marks(*allocation);
  return pin(allocation);
}

void Allocator::adopt_home(ArrayState& array, const Placement& placement) {
  const auto allocation = std::make_shared<Allocation>();
  allocation->frame = {array.whole()};
  add_resident(*allocation, placement);
  enrol(array, allocation);
  array.home = allocation;
}

// One allocation around the region, unless that would be large and mostly empty.
void Allocator::make_compact_on_host(ArrayState& array, const Region& region) {
  constexpr std::uint64_t kSmallBytes = 64 << 10;
  if (region.empty()) return;
  const Box& bounds = region.bounds();
  if (bounds.size() / 2 <= region.elements() || bytes_of(array, {bounds}) <= kSmallBytes) {
    make(array, host(), {bounds}, kNoStream);
    return;
  }
  const auto longest = std::ranges::max_element(bounds.axes(), {}, &Range::size);
  Box half = bounds;
  half[static_cast<std::size_t>(longest - bounds.axes().begin())].end -= longest->size() / 2;
  make_compact_on_host(array, intersection(region, Region(half)));
  make_compact_on_host(array, difference(region, Region(half)));
}

void Allocator::make_on_host(ArrayState& array, const Region& region) {
  std::vector<Box> windows;
  array.placed[host()].for_each(
      region.bounds(), [&](const Allocation& there) { windows.push_back(there.frame.inside); });
  const Region missing = difference(region, region_of(windows));
  if (missing.empty()) return;
  if (array.resident_count + missing.size() + kSpareIds < kMaxReplicas) {
    make_compact_on_host(array, missing);
  } else {
    make(array, host(), {array.whole()}, kNoStream);
  }
}

void Allocator::divide(ArrayState& array, Memory memory, const Box& box,
                       const std::function<void(Allocation&, const Box&)>& see) {
  if (array.home && array.home->memory() == memory) return see(*array.home, box);
  const BoxTree<Allocation>& placed = array.placed[memory];
  const auto covers_it = [&](const Allocation& there) { return covers(there.frame.inside, box); };
  if (Allocation* const cover = placed.find(box, covers_it)) return see(*cover, box);
  for (std::vector<Box> left{box}; !left.empty();) {
    const Box next = left.back();
    left.pop_back();
    Allocation& there = *placed.find(next, [](const Allocation&) { return true; });
    see(there, intersection(next, there.frame.inside));
    for (const Box& rest : difference(Region(next), Region(there.frame.inside)))
      left.push_back(rest);
  }
}

std::vector<Need> Allocator::needs_in(ArrayState& array, Memory memory, const Region& region) {
  if (array.home && array.home->memory() == memory) return {{array.home->main(), region}};
  make_on_host(array, region);
  std::map<ReplicaId, std::vector<Box>> parts;
  for (const Box& box : region) {
    divide(array, memory, box,
           [&](Allocation& there, const Box& part) { parts[there.main()->id].push_back(part); });
  }
  std::vector<Need> needs;
  for (const auto& [id, boxes] : parts) needs.push_back({array.residents[id], region_of(boxes)});
  return needs;
}

Pin Allocator::pin(std::shared_ptr<Allocation> allocation, bool is_prefetch) noexcept {
  EvictionOrder& order = account(allocation->memory()).order;
  order.withdraw(*allocation);
  order.note_use(*allocation, is_prefetch);
  ++allocation->pins;
  Pin result;
  result.allocator_ = this;
  result.allocation_ = std::move(allocation);
  return result;
}

void Allocator::unpin(Allocation& allocation) noexcept {
  EvictionOrder& order = account(allocation.memory()).order;
  order.end_launch();
  if (--allocation.pins > 0) return;
  if (is_evictable(allocation)) order.offer(allocation);
  if (allocation.array == nullptr) give_back(allocation);
}

void Allocator::detach(Allocation& allocation) noexcept {
  const std::shared_ptr<Allocation> alive = std::move(allocation.self);
  ArrayState& array = *std::exchange(allocation.array, nullptr);
  Placed& placed = array.placed.find(allocation.memory())->second;
  placed.erase(allocation);
  placed.bytes -= allocation.bytes;
  account(allocation.memory()).order.withdraw(allocation);
  allocation.in_account.unlink();
  for (const std::shared_ptr<Resident>& resident : allocation.residents) {
    resident->array = nullptr;
    array.residents[resident->id] = nullptr;
    array.placements[resident->id] = {};
    --array.resident_count;
  }
  if (allocation.pins == 0) give_back(allocation);
}

void Allocator::drop(Allocation& allocation) {
  Directory& directory = allocation.array->directory;
  for (const std::shared_ptr<Resident>& resident : allocation.residents)
    insist([&] { directory.drop(resident->id); });
  detach(allocation);
}

void Allocator::clear(ArrayState& array) noexcept {
  if (!core_.submissions.empty()) core_.submissions.wait_for(array, Region(array.whole()));
  for (const std::shared_ptr<Resident>& resident : array.residents) {
    if (resident) detach(*resident->allocation);
  }
  const std::shared_ptr<Allocation> home = std::move(array.home);
  if (!home) return;
  // The caller may free its memory next, so even failed work must have ended.
  std::vector<Resident::Pending> pending = std::exchange(home->main()->pending, {});
  std::erase_if(pending, [&](const auto& work) { return core_.history.is_forgotten(work.mark); });
  if (pending.empty()) return;
  core_.lock.let_go_for([&] {
    for (const Resident::Pending& work : pending) outlast(work.mark.fence);
  });
}

}  // namespace copyplan::detail::inline runtime

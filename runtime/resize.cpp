#include "access/opening.hpp"
#include "array.hpp"
#include "common/fail.hpp"
#include "core.hpp"

namespace copyplan::detail::inline runtime {
namespace {

Region inside(const Region& region, const Box& box) {
  return region.empty() || box.empty() ? Region() : intersection(region, Region(box));
}

// An array with memory of its own copies nothing: its replicas keep what still lies inside it.
void cut_windows(ArrayState& array, const Shape& shape) {
  Allocator& allocator = array.core->allocator;
  for (const std::shared_ptr<Allocation>& allocation : array.allocations()) {
    if (!allocation->frame.wraps()) continue;
    // Its ghost cells depend on the old extents, so what only they hold needs another place.
    const auto is_ghostly = [&](std::span<const ReplicaId> holders) {
      return !holders.empty() && std::ranges::none_of(holders, [&](ReplicaId id) {
        return array.residents[id] == array.residents[id]->allocation->main();
      });
    };
    const Region ghostly = array.where(array.whole(), is_ghostly);
    if (!ghostly.empty())
      array.core->fetch_now_or_restart({&array, allocator.needs_in(array, host(), ghostly)});
    break;
  }

  struct Kept {
    std::shared_ptr<Allocation> allocation;
    Layout layout;
  };
  const std::vector<std::shared_ptr<Allocation>> all = array.allocations();
  std::vector<Kept> kept;
  Directory directory(shape, array.core->topology);
  for (const std::shared_ptr<Allocation>& allocation : all) {
    const Resident& main = *allocation->main();
    const Box window = intersection(main.window(), shape.whole());
    if (window.empty()) continue;
    kept.push_back(
        {allocation, Layout::with_strides(shape, window, main.placement.layout.strides())});
    Replica replica = replica_with(kept.back().layout);
    replica.memory = main.memory();
    replica.valid = inside(array.held_by(main), window);
    directory.add_replica(replica);  // Its id is its place in `kept`.
  }
  Region lost = inside(array.lost, shape.whole());

  // Nothing fails from here on.
  for (const std::shared_ptr<Allocation>& allocation : all) {
    if (!overlaps(allocation->frame.inside, shape.whole())) allocator.detach(*allocation);
  }
  for (std::shared_ptr<Resident>& resident : array.residents) {
    if (resident) std::exchange(resident, nullptr)->array = nullptr;
  }
  for (ReplicaId id = 0; id < kept.size(); ++id) {
    Allocation& allocation = *kept[id].allocation;
    Resident& main = *allocation.main();
    BoxTree<Allocation>& placed = array.placed.find(main.memory())->second;
    placed.erase(allocation);
    allocation.frame = {kept[id].layout.window()};
    placed.insert(allocation, allocation.frame.inside);
    main.array = &array;
    main.id = id;
    main.placement.layout = kept[id].layout;
    array.residents[id] = allocation.main();
    array.placements[id] = main.placement;
    allocation.retire_ghosts();
  }
  array.resident_count = kept.size();
  array.directory = std::move(directory);
  array.lost = std::move(lost);
}

void copy_now(Core& core, const ArrayState& array, const Placement& from, const Placement& to,
              const Region& region) {
  std::vector<Transfer> transfers;
  for (const Box& box : region) {
    transfers.emplace_back(from.storage, to.storage, from.layout.offset(box), to.layout.offset(box),
                           strided(box, from.layout, to.layout));
  }
  const Lane lane = core.lane_for(array);
  const std::uint64_t position = core.backend.position(*lane);
  core.transmit(transfers, *lane);
  core.backend.fence_since(*lane, position).wait();
}

// Copies within the caller's memory, where the old and the new places may overlap.
void move_in_place(Core& core, ArrayState& array, const Placement& to, const Region& region) {
  const Resident& home = *array.home->main();
  const Placement& from = home.placement;
  if (from.storage.data == to.storage.data && from.layout.strides() == to.layout.strides()) return;
  const Layout dense(array.directory.shape(), region.bounds());
  std::vector<std::byte> bytes(dense.bytes());
  const Placement aside{{host(), bytes.data(), bytes.size()}, dense};
  copy_now(core, array, from, aside, region);
  try {
    copy_now(core, array, aside, to, region);
  } catch (...) {
    take_spoilt(home, Region(array.whole()));
    throw;
  }
}

// The array starts afresh over the caller's memory, which gets the elements that both shapes have.
void move_to(ArrayState& array, const Shape& shape, void* data, const Strides& strides) {
  Core& core = *array.core;
  ArrayOptions options = array.options;
  if (!strides.empty()) options.strides = strides;
  const Placement to = placement_of(core, shape, data, options);
  bring_home(array);

  const Box common = intersection(array.whole(), shape.whole());
  Region unset;
  if (!common.empty())
    unset = array.where(common, [](std::span<const ReplicaId> holders) { return holders.empty(); });
  ArrayState next(array.core, Directory(shape, core.topology), std::move(options));
  next.serial = array.serial;
  next.lost = inside(array.lost, shape.whole());
  core.allocator.adopt_home(next, to);
  try {
    next.directory.discard(next.home->main()->id, unset);
    next.borrowing.begin(to, true, array.options.name, &array.borrowing);
    for (const std::shared_ptr<Allocation>& source : array.allocations(array.home_memory())) {
      if (array.home && source != array.home) continue;
      const Region held = inside(array.held_by(*source->main()), common);
      if (held.empty()) continue;
      if (array.home && share_bytes(source->main()->placement, to)) {
        move_in_place(core, array, to, held);
      } else {
        copy_now(core, array, source->main()->placement, to, held);
      }
    }
  } catch (...) {
    core.allocator.clear(next);
    throw;
  }

  // All work on the old home has been waited for, so this keeps the lock.
  for (const std::shared_ptr<Resident>& resident : array.residents) {
    if (resident) core.allocator.detach(*resident->allocation);
  }
  array.borrowing.end();
  array.ready_lanes.clear();
  array.directory = std::move(next.directory);
  array.options.strides = next.options.strides;
  array.lost = std::move(next.lost);
  array.residents = std::move(next.residents);
  array.placements = std::move(next.placements);
  array.resident_count = next.resident_count;
  array.placed = std::move(next.placed);
  array.home = std::move(next.home);
  array.home->array = &array;
  array.home->main()->array = &array;
}

}  // namespace

void resize(ArrayState& array, const Shape& shape, void* data, const Strides& strides) {
  void* const old_data = array.home ? array.home->main()->placement.storage.data : nullptr;
  const bool stays = (data == nullptr || data == old_data) &&
                     (strides.empty() || strides == array.options.strides);
  if (shape == array.directory.shape() && stays) return;
  if (data == nullptr && shape.whole().empty()) data = old_data;
  if (array.home && data == nullptr)
    invalid("an array over the caller's memory needs new memory to be resized, or its own again");
  if (data == nullptr && !strides.empty())
    invalid("an array with memory of its own has no strides");
  if (array.directory.is_recording())
    invalid("a recording has one shape: take it and call stop_recording before resizing");
  if (!array.open_reads.empty() || !array.open_writes.empty())
    fail(ErrorCode::conflict, array.quoted(), " cannot be resized while an access is open");
  Lock::restart_if(array.core->submissions.wait_for(array, Region(array.whole())));
  if (data == nullptr) {
    cut_windows(array, shape);
  } else {
    move_to(array, shape, data, strides);
  }
}

void compact(ArrayState& array) {
  for (const std::shared_ptr<Allocation>& allocation : array.allocations()) {
    if (allocation->array != nullptr && allocation->lease)
      Placer(*array.core, {}, kNoStream).compact(*allocation);
  }
}

}  // namespace copyplan::detail::inline runtime

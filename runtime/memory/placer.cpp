#include "memory/placer.hpp"

#include "core.hpp"
#include "memory/windows.hpp"

namespace copyplan::detail::inline runtime {
namespace {

using Allocations = std::vector<std::shared_ptr<Allocation>>;

std::uint64_t bytes_of(const Demand& demand) {
  return demand.frame.size() * demand.array->directory.shape().element_bytes();
}

// The elements that are left of some bytes, once the rest of the launch has what it is owed.
Index elements_left(const Demand& demand, std::uint64_t bytes, std::uint64_t owed_bytes) {
  return (bytes - std::min(bytes, owed_bytes)) / demand.array->directory.shape().element_bytes();
}

Demand& leader_of(Demand& demand) {
  Demand* leader = &demand;
  while (leader->leader != nullptr) leader = leader->leader;
  for (Demand* member = &demand; member != leader;) member = std::exchange(member->leader, leader);
  return *leader;
}

// The demands are of one array and memory.
void join_overlapping(std::span<Demand* const> demands) {
  BoxTree<Demand> leaders;
  for (Demand* const demand : demands) {
    const auto should_share = [&](const Demand& other) {
      return demand->writes || other.writes ||
             hull(demand->frame, other.frame).size() <= demand->frame.size() + other.frame.size();
    };
    while (Demand* const other = leaders.find(demand->frame.inside, should_share)) {
      leaders.erase(*other);
      other->leader = demand;
      demand->frame = hull(demand->frame, other->frame);
      demand->writes |= other->writes;
    }
    leaders.insert(*demand, demand->frame.inside);
  }
}

void choose_leaders(std::span<Demand> demands) {
  if (demands.size() < 2) return;
  const auto site = [](const Demand* demand) {
    return std::pair(demand->array->serial, demand->memory);
  };
  std::vector<Demand*> sorted;
  sorted.reserve(demands.size());
  for (Demand& demand : demands) sorted.push_back(&demand);
  std::ranges::sort(sorted, {},
                    [&](const Demand* demand) { return std::pair(site(demand), demand); });
  for (auto first = sorted.begin(); first != sorted.end();) {
    const auto last = std::ranges::upper_bound(first, sorted.end(), site(*first), {}, site);
    if (last - first > 1) join_overlapping({first, last});
    first = last;
  }
}

// The most recently used allocation that covers the demand. If the launch is tight, one that is
// larger will do only if it has to stay anyway.
std::shared_ptr<Allocation> find_cover(const Demand& demand, bool is_tight) {
  ArrayState& array = *demand.array;
  if (array.home && array.home->memory() == demand.memory && !demand.frame.wraps())
    return array.home;
  const Allocation* best = nullptr;
  array.placed[demand.memory].for_each(demand.frame.inside, [&](const Allocation& there) {
    const bool must_stay = there.pins > 0 || demand.memory == host();
    const bool will_do =
        is_tight && !must_stay ? there.frame == demand.frame : covers(there.frame, demand.frame);
    if (will_do && (best == nullptr || there.last > best->last)) best = &there;
  });
  return best == nullptr ? nullptr : best->self;
}

// The allocations that a larger one could replace, and that no access relies on.
Allocations replaceable_by(const Allocation& larger) {
  Allocations parts;
  larger.array->placed[larger.memory()].for_each(larger.frame.inside, [&](const Allocation& part) {
    if (&part != &larger && part.lease && covers(larger.frame, part.frame) &&
        !Allocator::is_in_use(part))
      parts.push_back(part.self);
  });
  return parts;
}

}  // namespace

Placer::Placer(Core& core, Stream stream, std::uint64_t stream_id, bool is_prefetch)
    : core_(core),
      allocator_(core.allocator),
      stream_(stream),
      stream_id_(stream_id),
      is_prefetch_(is_prefetch) {}

void Placer::place(std::span<Demand> demands) {
  choose_leaders(demands);
  try {
    pin_all(demands, false);
  } catch (const Error& error) {
    if (error.code != ErrorCode::out_of_memory) throw;
    for (Demand& demand : demands) demand.pin = {};
    pin_all(demands, true);
  }
  for (Demand& demand : demands) {
    if (demand.leader != nullptr) demand.pin = allocator_.pin(leader_of(demand).pin.get());
    demand.pin->was_written |= demand.writes;
  }
}

void Placer::pin_all(std::span<Demand> demands, bool is_tight) {
  const auto take = [&](Demand& demand, const std::shared_ptr<Allocation>& allocation) {
    if (allocation->absorber == core_.lock.ticket()) absorb(*allocation);
    demand.pin = allocator_.pin(allocation, is_prefetch_);
  };
  // What is there already is pinned first, so that making the rest cannot evict it.
  struct Debt {
    std::uint64_t bytes = 0;
    std::size_t demands = 0;
  };
  std::map<Memory, Debt> debts;
  for (Demand& demand : demands) {
    if (demand.leader != nullptr) continue;
    if (const auto cover = find_cover(demand, is_tight)) {
      take(demand, cover);
    } else if (demands.size() > 1) {
      debts[demand.memory].bytes += bytes_of(demand);
      ++debts[demand.memory].demands;
    }
  }
  for (Demand& demand : demands) {
    if (demand.leader != nullptr || demand.pin) continue;
    Debt others;
    if (demands.size() > 1) {
      debts[demand.memory].bytes -= bytes_of(demand);
      --debts[demand.memory].demands;
      others = debts[demand.memory];
    }
    if (const auto cover = find_cover(demand, is_tight)) {
      take(demand, cover);
    } else if (is_tight) {
      take(demand,
           allocator_.make(*demand.array, demand.memory, demand.frame, stream_for(demand.memory)));
    } else {
      take(demand, make(demand, others.bytes, others.demands + 1));
    }
  }
}

// `sharers` demands, this one included, have yet to be placed in its memory.
std::shared_ptr<Allocation> Placer::make(const Demand& demand, std::uint64_t owed_bytes,
                                         std::size_t sharers) {
  ArrayState& array = *demand.array;
  const std::uint64_t stream = stream_for(demand.memory);
  Allocations near;
  bool overlaps_any = false;
  array.placed[demand.memory].for_each(demand.frame.inside, [&](const Allocation& there) {
    overlaps_any = true;
    if (there.lease && there.frame.ghosts == demand.frame.ghosts) near.push_back(there.self);
  });
  if (!overlaps_any) return allocator_.make(array, demand.memory, demand.frame, stream);

  std::shared_ptr<Allocation> made = merge(demand, near, owed_bytes);
  if (!made) {
    const Frame frame = frame_ahead(demand, near, owed_bytes, sharers);
    for (const std::shared_ptr<Allocation>& left : near) {
      if (Allocator::is_in_use(*left) || !array.held_by(*left->main()).empty()) continue;
      allocator_.settle_or_restart(*left);
      if (Allocator::held_only_by(*left).empty()) allocator_.drop(*left);
    }
    made = allocator_.make(array, demand.memory, frame, stream);
    made->has_grown = frame != demand.frame;
  }
  made->absorber = core_.lock.ticket();
  return made;
}

// An allocation for the demand and some of those near it, if there is room without evicting.
std::shared_ptr<Allocation> Placer::merge(const Demand& demand,
                                          std::span<const std::shared_ptr<Allocation>> near,
                                          std::uint64_t owed_bytes) {
  ArrayState& array = *demand.array;
  std::vector<Neighbour> neighbours;
  for (const std::shared_ptr<Allocation>& there : near) {
    neighbours.push_back(
        {there->frame.inside, array.held_by(*there->main()).elements(), there->has_grown});
  }
  std::ranges::sort(neighbours, {}, [](const Neighbour& each) {
    return std::pair(each.window.size(), each.window);
  });
  const Index room = elements_left(demand, allocator_.pool(demand.memory).room(), owed_bytes);
  const Index footprint = elements_left(demand, array.placed[demand.memory].bytes, 0);
  const std::optional<Box> window =
      merged_window(demand.frame.inside, neighbours, array.whole(), footprint, room);
  if (!window) return nullptr;
  std::shared_ptr<Allocation> made = allocator_.make_if_room(
      array, demand.memory, {*window, demand.frame.ghosts}, stream_for(demand.memory));
  if (made) made->has_grown = true;
  return made;
}

// The demand's frame, with room to slide on if it has just slid out of an allocation.
Frame Placer::frame_ahead(const Demand& demand, std::span<const std::shared_ptr<Allocation>> near,
                          std::uint64_t owed_bytes, std::size_t sharers) {
  const Box& box = demand.frame.inside;
  const Allocation* left = nullptr;
  for (const std::shared_ptr<Allocation>& there : near) {
    // A smaller overlap costs little to copy at each step.
    const bool overlaps_much = intersection(there->frame.inside, box).size() > box.size() / 4;
    if (overlaps_much && (left == nullptr || there->last > left->last)) left = there.get();
  }
  if (left == nullptr || demand.memory == host()) return demand.frame;
  const std::uint64_t bytes = allocator_.reclaimable(demand.memory, *demand.array);
  const Index share = elements_left(demand, bytes, owed_bytes) / sharers;
  // With half, this window and the next fit side by side, and nothing is uploaded twice.
  const bool is_half_enough = share / 2 >= box.size() + box.size() * 3 / 8;
  const Index room = is_half_enough ? share / 2 : share;
  return {window_ahead(box, left->frame.inside, demand.array->whole(), room), demand.frame.ghosts};
}

// Moves in the contents of the allocations that it covers, and drops those. What is about to be
// overwritten stays behind, where an abandoned overwrite will still find it.
void Placer::absorb(Allocation& allocation) {
  ArrayState& array = *allocation.array;
  const Allocations parts = replaceable_by(allocation);
  std::vector<Box> held;
  std::vector<Box> overwritten;
  for (const std::shared_ptr<Allocation>& part : parts) {
    for (const Box& box : array.directory.valid_boxes(part->main()->id)) held.push_back(box);
  }
  array.open_writes.for_each(allocation.frame.inside, [&](const OpenRegion& writer) {
    if (writer.op != Operation::overwrite) return;
    for (const Box& box : writer.region) overwritten.push_back(box);
  });
  const Need moved{allocation.main(), difference(region_of(held), region_of(overwritten))};
  if (!moved.region.empty()) {
    Lock::restart_if(core_.submissions.wait_for(array, moved.region));
    const Reads reads{&array, {&moved, 1}};
    if (stream_for(allocation.memory()) == kNoStream) {
      core_.fetch_now_or_restart(reads);
    } else {
      Lock::restart_if(core_.fetch({&reads, 1}, stream_));
    }
  }
  for (const std::shared_ptr<Allocation>& part : parts) {
    allocator_.settle_or_restart(*part);
    if (Allocator::held_only_by(*part).empty()) {
      allocator_.drop(*part);
    } else {
      allocation.has_leftovers = true;
    }
  }
  allocation.absorber = 0;
}

void Placer::compact(const Allocation& allocation) {
  ArrayState& array = *allocation.array;
  const std::uint64_t needed = allocation.frame.size() * array.directory.shape().element_bytes();
  if (allocation.bytes / 2 <= needed || Allocator::is_in_use(allocation)) return;
  const auto made =
      allocator_.make_if_room(array, allocation.memory(), allocation.frame, kNoStream);
  if (made) absorb(*made);
}

void drop_leftovers(Core& core, Allocation& allocation) {
  if (!allocation.has_leftovers || allocation.array == nullptr || !core.submissions.empty()) return;
  allocation.has_leftovers = false;
  for (const std::shared_ptr<Allocation>& part : replaceable_by(allocation)) {
    const bool is_settled = !part->has_fed || core.backend.failures_are_lasting();
    if (is_settled && Allocator::held_only_by(*part).empty()) core.allocator.drop(*part);
  }
}

}  // namespace copyplan::detail::inline runtime

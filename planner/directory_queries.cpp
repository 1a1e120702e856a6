// The calls that only read a directory.

#include <algorithm>

#include "copyplan/planner/directory.hpp"
#include "state/state.hpp"

namespace copyplan {

using detail::BoxList;
using detail::Holders;

namespace {

template <class See>
void visit(const detail::State& state, const Box& box, See see) {
  if (state.admit_to_array(box)) state.holders.visit(box, see);
}

Region region_of(BoxList& cells) {
  detail::mend_cells(cells, std::pmr::new_delete_resource());
  return Region(cells.span());
}

}  // namespace

const Shape& Directory::shape() const { return state().shape; }
const Topology& Directory::topology() const { return *state().topology; }
const std::string& Directory::name(ReplicaId replica) const { return state().slot(replica).name; }
Memory Directory::memory(ReplicaId replica) const { return state().slot(replica).site.memory; }
const Layout& Directory::layout(ReplicaId replica) const { return state().slot(replica).layout; }

std::vector<ReplicaId> Directory::replicas() const {
  std::vector<ReplicaId> ids;
  for (ReplicaId id = 0; id < state().slots.size(); ++id) {
    if (state().slots[id].in_use) ids.push_back(id);
  }
  return ids;
}

bool Directory::holds(ReplicaId replica, const Ranges& ranges) const {
  const detail::State& own = state();
  static_cast<void>(own.slot(replica));
  bool all = true;
  ranges.for_each([&](const Box& box) {
    if (!own.admit_to_array(box)) return;
    all = all &&
          own.holders.all_of(box, [&](Holders set) { return own.sets.contains(set, replica); });
  });
  return all;
}

std::vector<ReplicaId> Directory::holders(const Box& box) const {
  const detail::HolderSets& sets = state().sets;
  std::optional<std::vector<ReplicaId>> ids;
  visit(state(), box, [&](const Box& /*cell*/, Holders set) {
    if (ids) {
      std::erase_if(*ids, [&](ReplicaId id) { return !sets.contains(set, id); });
    } else {
      ids.emplace();
      sets.for_each(set, [&](ReplicaId id) { ids->push_back(id); });
    }
  });
  return ids ? *std::move(ids) : replicas();
}

Region Directory::valid_region(ReplicaId replica) const {
  BoxList cells(shape().rank());
  visit(state(), window(replica), [&](const Box& cell, Holders set) {
    if (state().sets.contains(set, replica)) cells.push_or_extend(cell);
  });
  return region_of(cells);
}

std::vector<Box> Directory::valid_boxes(ReplicaId replica) const {
  const Region region = valid_region(replica);
  return {region.begin(), region.end()};
}

std::vector<Replica> Directory::snapshot(const Box& within) const {
  std::vector<BoxList> valid(state().slots.size(), BoxList(shape().rank()));
  visit(state(), within.rank() == 0 ? shape().whole() : within, [&](const Box& cell, Holders set) {
    state().sets.for_each(set, [&](ReplicaId id) { valid[id].push_or_extend(cell); });
  });
  std::vector<Replica> replicas;
  replicas.reserve(valid.size());
  for (const detail::Slot& slot : state().slots) {
    Replica replica = replica_with(slot.layout);
    replica.name = slot.name;
    replica.memory = slot.site.memory;
    replica.valid = region_of(valid[replicas.size()]);
    if (!slot.in_use) replica.window[0].end = replica.window[0].begin;
    replicas.push_back(std::move(replica));
  }
  return replicas;
}

RangeSet Directory::valid(ReplicaId replica) const {
  if (shape().rank() != 1) detail::invalid("a RangeSet has one dimension; use valid_region");
  RangeSet set;
  for (const Box& box : valid_region(replica)) set.add(set.end(), box[0]);
  return set;
}

RangeSet Directory::stale(ReplicaId replica) const {
  return RangeSet(window(replica)[0]) - valid(replica);
}

void Directory::for_each_cell(const Box& box, const CellVisitor& see) const {
  std::vector<ReplicaId> ids;
  visit(state(), box, [&](const Box& cell, Holders set) {
    ids.clear();
    state().sets.for_each(set, [&](ReplicaId id) { ids.push_back(id); });
    see(cell, ids);
  });
}

}  // namespace copyplan

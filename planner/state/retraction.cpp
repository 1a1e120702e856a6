// Takes back a committed schedule. Failures are rare, so this is written in regions, for clarity.

#include <map>

#include "state/ledger.hpp"

namespace copyplan::detail {
namespace {

bool takes_from_others(Operation op) {
  return op == Operation::write || op == Operation::overwrite;
}

// Boxes for each of some replicas.
class Shares {
 public:
  explicit Shares(std::size_t rank) : rank_(rank) {}

  void add(ReplicaId id, BoxSpan boxes) {
    lists_.try_emplace(id, rank_).first->second.append(boxes);
  }
  [[nodiscard]] Region of(ReplicaId id) const {
    const auto found = lists_.find(id);
    return found == lists_.end() ? Region() : Region(found->second.span());
  }
  [[nodiscard]] auto replicas() const { return std::views::keys(lists_); }

 private:
  std::size_t rank_;
  std::map<ReplicaId, BoxList> lists_;
};

// What later changes have settled anew, for everyone or for one replica.
class Spared {
 public:
  Spared(std::span<const Journal::Record> later, std::size_t rank) : for_one_(rank) {
    BoxList rewritten(rank);
    for (const Journal::Record& record : later) {
      if (takes_from_others(record.entry->op)) {
        rewritten.append(record.ranges);
      } else {
        for_one_.add(record.entry->replica, record.ranges);
      }
    }
    for_all_ = Region(rewritten.span());
  }

  [[nodiscard]] Region rest_of(const Region& region, ReplicaId id) const {
    return difference(difference(region, for_all_), for_one_.of(id));
  }

 private:
  Region for_all_;
  Shares for_one_;
};

// Who cannot be trusted with what. A failed copy may have written anything, also over elements
// that it bridged. Where the schedule made one replica the only holder, all who hold those elements
// now have them from that one.
Shares find_losses(const State& state, const Schedule& schedule, const Journal::Record& record,
                   const Shares& held) {
  const Journal::Entry& entry = *record.entry;
  const bool is_write = takes_from_others(entry.op);
  Shares losses(state.shape.rank());
  for (const CopyGroup& group : schedule.groups()) losses.add(group.to, group.boxes);
  if (entry.op == Operation::read) return losses;

  const Region ranges(record.ranges);
  const Region made_sole = is_write ? ranges : intersection(ranges, Region(schedule.boxes()));
  for (const Box& box : made_sole) {
    state.holders.visit(box, [&](const Box& cell, Holders set) {
      state.sets.for_each(set, [&](ReplicaId id) {
        if (!is_write || id != entry.replica) losses.add(id, BoxSpan(cell));
      });
    });
  }
  if (is_write) losses.add(entry.replica, difference(ranges, held.of(entry.replica)).boxes());
  return losses;
}

// If a later schedule is retracted after this one, it must not give back what this one spoilt.
std::vector<ReplicaId*> find_spoilt(std::span<const Journal::Record> later,
                                    const std::map<ReplicaId, Region>& lost) {
  std::vector<ReplicaId*> spoilt;
  for (const Journal::Record& record : later) {
    for (std::size_t i = 0; i < record.held.size(); ++i) {
      const auto found = lost.find(record.holders[i]);
      if (found != lost.end() && overlaps(found->second, Region(record.held[i]))) {
        spoilt.push_back(&record.holders[i]);
      }
    }
  }
  return spoilt;
}

}  // namespace

void Ledger::retract(const Schedule& schedule) {
  const auto& effect = ScheduleAccess::effect(schedule);
  if (effect.op == Operation::read && schedule.empty()) return;
  const auto is_as_planned = [&](ReplicaId id) {
    return id != Journal::kNobody && state_.slots[id].in_use &&
           state_.slots[id].placement <= effect.placements;
  };
  for (const CopyGroup& group : schedule.groups()) {
    if (is_as_planned(group.to)) continue;
    fail(ErrorCode::stale_schedule, "replica ", group.to,
         " has been dropped or resized since the schedule was planned; discard from it what the "
         "copies were to write");
  }
  const std::vector<Journal::Record> records = journal_.since(effect.serial);
  if (records.empty()) {
    fail(ErrorCode::stale_schedule,
         "the schedule is not committed, is retracted already, or is older than the changes that "
         "the directory remembers; if its copies failed, discard what they were to write");
  }
  const Journal::Record& record = records.front();
  const std::span later = std::span(records).subspan(1);

  const std::size_t rank = state_.shape.rank();
  Shares held(rank);
  for (std::size_t i = 0; i < record.held.size(); ++i) {
    if (is_as_planned(record.holders[i])) held.add(record.holders[i], record.held.subspan(i, 1));
  }
  const Shares losses = find_losses(state_, schedule, record, held);
  std::map<ReplicaId, Region> lost;
  for (const ReplicaId id : losses.replicas()) {
    if (state_.slots[id].in_use) lost[id] = losses.of(id);
  }
  const std::vector<ReplicaId*> spoilt = find_spoilt(later, lost);

  const Spared spared(later, rank);
  std::vector<std::pair<Region, Edit>> edits;
  for (const ReplicaId id : held.replicas()) {
    edits.emplace_back(spared.rest_of(held.of(id), id), edit_for(Operation::read, id));
  }
  for (const auto& [id, region] : lost) {
    edits.emplace_back(spared.rest_of(region, id), edit_for(Operation::discard, id));
  }
  std::vector<CellMap::Change> changes;
  for (const auto& [region, edit] : edits) changes.push_back({region.boxes(), edit});
  state_.holders.update(changes);

  record.entry->is_retracted = true;
  for (ReplicaId* holder : spoilt) *holder = Journal::kNobody;
  ++state_.epoch;
}

}  // namespace copyplan::detail

#include "state/ledger.hpp"

#include <ranges>

#include "state/disjoint.hpp"

namespace copyplan::detail {

Holders Ledger::changed(Holders set, const Change& change) {
  switch (change.kind) {
    case Change::gain: return state_.sets.with(set, change.replica);
    case Change::lose: return state_.sets.without(set, change.replica);
    case Change::own: return state_.sets.only(change.replica);
    default: return change.holders;
  }
}

void Ledger::apply(std::span<const Change> changes) {
  RunMap& map = state_.holders;
  const bool is_wide = state_.sets.is_wide();
  if (changes.size() == 1 && changes[0].kind != Change::restore) {
    return apply(changes[0].box, changes[0].kind, changes[0].replica);
  }
  if (is_wide) free_unused_sets();

  // Once all boxes are cut no run moves, and only making a wide set can still fail.
  std::vector<std::pair<Holders*, Holders>> before;
  const auto tidy = [&] {
    for (const Change& change : changes) map.tidy(change.box);
  };
  try {
    for (const Change& change : changes) map.cut(change.box);
    for (const Change& change : changes) {
      map.edit(change.box, [&](Holders& set) {
        if (is_wide) before.emplace_back(&set, set);
        set = changed(set, change);
      });
    }
  } catch (...) {
    for (const auto& [set, old] : std::views::reverse(before)) *set = old;
    tidy();
    throw;
  }
  tidy();
}

void Ledger::apply_each(auto boxes, Change::Kind kind, ReplicaId replica) {
  std::vector<Change> changes;
  changes.reserve(boxes.size());
  for (const auto& box : boxes) changes.push_back({box, kind, replica});
  if (!changes.empty()) apply(changes);
}

void Ledger::apply(std::span<const Range> line, Change::Kind kind, ReplicaId replica) {
  const bool is_bitwise = kind == Change::own || !state_.sets.is_wide();
  if (!is_bitwise || !state_.holders.prefers_rebuilding(line.size())) {
    return apply_each(line, kind, replica);
  }
  const Holders bit = state_.sets.only(replica);
  state_.holders.rebuild(line, kind == Change::own ? 0 : ~bit, kind == Change::lose ? 0 : bit);
}

void Ledger::apply_many(std::span<const Box> boxes, Change::Kind kind, ReplicaId replica) {
  state_.holders.prefers_rebuilding(boxes.size())
      ? apply(first_axes(boxes, std::pmr::new_delete_resource()), kind, replica)
      : apply_each(boxes, kind, replica);
}

void Ledger::apply_wide(const Change& change) {
  free_unused_sets();
  change_wide_sets(state_.holders, change.box, [&](Holders set) { return changed(set, change); });
}

void Ledger::widen() {
  RunMap wide(state_.shape.rank(), std::pmr::new_delete_resource());
  std::vector<Change> wide_undo = undo;
  for (Change& change : wide_undo) change.holders = state_.sets.widened({change.holders});
  if (!state_.shape.whole().empty()) {
    state_.holders.visit(state_.shape.whole(), [&](const Box& cell, Holders set) {
      wide.assign(cell, state_.sets.widened({set}));
    });
  }
  state_.holders = std::move(wide);
  undo = std::move(wide_undo);
  state_.sets.set_wide(true);
}

void Ledger::free_unused_sets() {
  if (state_.sets.size() <= sets_before_freeing_) return;
  std::unordered_set<Holders> used;
  std::size_t runs = 0;
  state_.holders.visit(state_.shape.whole(), [&](const Box& /*cell*/, Holders set) {
    used.insert(set);
    ++runs;
  });
  for (const Change& change : undo) used.insert(change.holders);
  state_.sets.keep_only(used);
  // The next sweep waits until enough new sets have been made to pay for it.
  sets_before_freeing_ = 2 * state_.sets.size() + runs / 8 + HolderSets::kNarrowLimit;
}

}  // namespace copyplan::detail

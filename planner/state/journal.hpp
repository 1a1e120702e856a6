#pragma once

#include <optional>
#include <vector>

#include "state/state.hpp"

namespace copyplan::detail {

/// A directory's latest changes, from its first commit on. It tells a retraction what the schedule
/// took from whom, and what has changed since and must be left alone.
class Journal {
 public:
  static constexpr std::size_t kEntriesKept = 1024;
  static constexpr std::size_t kBoxesKept = std::size_t{1} << 16;

  struct Entry {
    std::uint64_t serial = 0;  ///< Of its schedule, or zero for a direct change.
    /// What it did to `ranges`, or `read` if it made them valid at the replica too.
    Operation op = Operation::read;
    bool is_retracted = false;
    ReplicaId replica = 0;
    std::uint32_t range_count = 0;
    std::uint32_t held_count = 0;  ///< Boxes that someone held before, and may have lost by it.
  };
  /// An entry with its lists.
  struct Record {
    Entry* entry;
    BoxSpan ranges;
    BoxSpan held;
    std::span<ReplicaId> holders;  ///< Who held each of `held`, or `kNobody`.
  };
  static constexpr ReplicaId kNobody = ~ReplicaId{0};

  explicit Journal(std::size_t rank) : rank_(rank) {}

  [[nodiscard]] bool empty() const { return entries_.empty(); }

  /// Notes a change before it is made, so that nothing can fail after it. `list_held(see)` calls
  /// `see(replica, box)` for what the replicas may lose. Then `change()` makes the change; if
  /// anything throws, the journal stays as it was.
  void note(Entry entry, BoxSpan ranges, const auto& list_held, const auto& change);

  /// The record of a schedule that is committed, and then all later ones. Empty if there is none.
  std::vector<Record> since(std::uint64_t serial);

 private:
  void forget_old() noexcept;

  std::size_t rank_;
  std::vector<Entry> entries_;
  std::vector<Range> axes_;  // For each entry, its ranges and then its held boxes.
  std::vector<ReplicaId> holders_;
};

void Journal::note(Entry entry, BoxSpan ranges, const auto& list_held, const auto& change) {
  if (entries_.size() >= 2 * kEntriesKept || axes_.size() >= 2 * kBoxesKept * rank_) [[unlikely]] {
    forget_old();
  }
  const std::size_t entries = entries_.size();
  const std::size_t axes = axes_.size();
  const std::size_t holders = holders_.size();
  try {
    if (ranges.size() * ranges.rank() == 1) {
      axes_.push_back(*ranges.axes(0));
    } else if (!ranges.empty()) {
      axes_.insert(axes_.end(), ranges.axes(0), ranges.axes(ranges.size()));
    }
    list_held([&](ReplicaId id, const Box& box) {
      holders_.push_back(id);
      for (std::size_t axis = 0; axis < rank_; ++axis) axes_.push_back(box[axis]);
    });
    entry.range_count = static_cast<std::uint32_t>(ranges.size());
    entry.held_count = static_cast<std::uint32_t>(holders_.size() - holders);
    entries_.push_back(entry);
    change();
  } catch (...) {
    entries_.resize(entries);
    axes_.resize(axes);
    holders_.resize(holders);
    throw;
  }
}

}  // namespace copyplan::detail

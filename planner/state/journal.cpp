#include "state/journal.hpp"

#include <algorithm>
#include <ranges>

namespace copyplan::detail {
namespace {

template <class Item>
void keep_last(std::vector<Item>& list, std::size_t count) noexcept {
  list.erase(list.begin(), list.end() - static_cast<std::ptrdiff_t>(count));
  // Memory that one long list has taken is given back.
  if (list.capacity() > 8 * Journal::kBoxesKept + 8 * count) list.shrink_to_fit();
}

}  // namespace

// The newest entry stays whatever its size, so a change never pushes out the one before it.
void Journal::forget_old() noexcept {
  std::size_t entries = 0;
  std::size_t boxes = 0;
  std::size_t held = 0;
  for (const Entry& entry : std::views::reverse(entries_)) {
    if (entries == kEntriesKept || boxes >= kBoxesKept) break;
    ++entries;
    boxes += std::size_t{entry.range_count} + entry.held_count;
    held += entry.held_count;
  }
  keep_last(entries_, entries);
  keep_last(axes_, boxes * rank_);
  keep_last(holders_, held);
}

std::vector<Journal::Record> Journal::since(std::uint64_t serial) {
  std::vector<Record> records;
  const Range* axes = axes_.data() + axes_.size();
  ReplicaId* holders = holders_.data() + holders_.size();
  for (Entry& entry : std::views::reverse(entries_)) {
    axes -= (std::size_t{entry.range_count} + entry.held_count) * rank_;
    holders -= entry.held_count;
    if (entry.is_retracted) continue;
    const BoxSpan ranges(axes, entry.range_count, rank_);
    records.push_back({&entry,
                       ranges,
                       {ranges.axes(ranges.size()), entry.held_count, rank_},
                       {holders, entry.held_count}});
    if (entry.serial == serial) {
      std::ranges::reverse(records);
      return records;
    }
  }
  return {};
}

}  // namespace copyplan::detail

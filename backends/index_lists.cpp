#include "index_lists.hpp"

#include <bit>
#include <limits>
#include <utility>

#include "common/fail.hpp"
#include "host/processor.hpp"

namespace copyplan::detail {
namespace {

template <class Integer>
std::span<const Integer> list_of(const Indices& indices) {
  return {static_cast<const Integer*>(indices.data), indices.count};
}

// Calls `use` with the list as a span of its own type, so that a loop over it can be vectorised.
template <class Use>
auto with_list(const Indices& indices, Use use) {
  switch (indices.type) {
    case Indices::Type::int32: return use(list_of<std::int32_t>(indices));
    case Indices::Type::uint32: return use(list_of<std::uint32_t>(indices));
    case Indices::Type::int64: return use(list_of<std::int64_t>(indices));
    default: return use(list_of<std::uint64_t>(indices));
  }
}

template <class Integer>
bool is_in_range(std::span<const Integer> list, const Table& table) {
  const auto [least, most] = vectorised([list] {
    Integer low = std::numeric_limits<Integer>::max();
    Integer high = std::numeric_limits<Integer>::min();
    for (const Integer index : list) {
      low = index < low ? index : low;
      high = index > high ? index : high;
    }
    return std::pair(low, high);
  });
  const std::int64_t first = table.wraps ? -static_cast<std::int64_t>(table.items) : 0;
  return std::cmp_greater_equal(least, first) && std::cmp_less(most, table.items);
}

void check_table(const Table& table, Index count, const char* role) {
  const Indices& indices = table.indices;
  if (table.items >= kByteLimit) invalid("the ", role, "'s table has 2^63 items or more");
  if (!indices.exists()) {
    if (count <= table.items) return;
    invalid("the ", role, " has ", table.items, " items, but the other side's list has ", count);
  }
  if (indices.count != count) {
    invalid("one list has ", count, " indices, but the ", role, "'s has ", indices.count);
  }
  if (count == 0) return;
  if (indices.data == nullptr) invalid("the ", role, "'s list of indices is a null pointer");
  if (std::bit_cast<std::uintptr_t>(indices.data) % indices.index_bytes() != 0) {
    invalid("the ", role, "'s indices are not aligned to their ", indices.index_bytes(), " bytes");
  }
  if (table.items == 0) invalid("the ", role, " has no items, so every index is out of range");
  if (indices.is_on_gpu()) return;
  with_list(indices, [&](auto list) {
    if (is_in_range(list, table)) return;
    Index position = 0;
    while (table.at(position) < table.items) ++position;
    invalid("index ", list[position], " at position ", position, " is out of range: the ", role,
            " has ", table.items, " items");
  });
}

}  // namespace

void check_indices(const Indexing& indexing) {
  check_table(indexing.from, indexing.count, "source");
  check_table(indexing.to, indexing.count, "destination");
}

void report_bad_index() {
  invalid("an index in a GPU's memory was out of range, and its item was not moved");
}

std::span<Index> IndexResolver::new_list(Index count) {
  if (used_lists_ == lists_.size()) lists_.emplace_back();
  std::vector<Index>& list = lists_[used_lists_++];
  if (list.size() < count) list.resize(count);
  return std::span(list).first(count);
}

Indexing IndexResolver::on_host(Indexing indexing, const Fetch& fetch) {
  if (!indexing.has_gpu_list() || indexing.count == 0) return indexing;
  for (Indices* indices : {&indexing.from.indices, &indexing.to.indices}) {
    if (!indices->is_on_gpu()) continue;
    const Storage room{host(), new_list(indices->count).data(), indices->bytes()};
    fetch({{indices->memory, indices->data, room.bytes}, room});
    *indices = {host(), room.data, indices->count, indices->type};
  }
  check_indices(indexing);
  return indexing;
}

bool IndexResolver::has_repeats(const Indexing& indexing) {
  const Table table = indexing.to;
  if (!table.indices.exists() || indexing.count < 2) return false;
  return repeats_.any(indexing.count, table.items, [table](Index at) { return table.at(at); });
}

Indexing IndexResolver::winners(const Indexing& indexing) {
  if (!has_repeats(indexing)) return indexing;
  const std::span<Index> from = new_list(indexing.count);
  const std::span<Index> to = new_list(indexing.count);
  Index first = indexing.count;
  const auto target_at = [&](Index position) { return indexing.to.at(position); };
  repeats_.visit(indexing.count, indexing.to.items, target_at, [&](Index position, bool is_last) {
    if (!is_last) return;
    --first;
    from[first] = indexing.from.at(position);
    to[first] = indexing.to.at(position);
  });
  return {{indexing.from.items, indexing.from.stride, from.subspan(first)},
          {indexing.to.items, indexing.to.stride, to.subspan(first)}};
}

std::span<const Transfer> IndexResolver::resolve(std::span<const Transfer> transfers,
                                                 const Fetch& fetch) {
  clear();
  resolved_.assign(transfers.begin(), transfers.end());
  for (std::size_t i = 0; i < transfers.size(); ++i) {
    const std::optional<Indexing>& given = transfers[i].indexing;
    if (!given) continue;
    const bool is_shared = i > 0 && given == transfers[i - 1].indexing;
    resolved_[i].indexing = is_shared ? resolved_[i - 1].indexing : winners(on_host(*given, fetch));
  }
  return resolved_;
}

}  // namespace copyplan::detail

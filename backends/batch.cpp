#include "copyplan/backends/batch.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

#include "block_lists.hpp"
#include "bounds.hpp"
#include "index_lists.hpp"
#include "overlap.hpp"

namespace copyplan {
namespace {

Range addresses_of(const void* data, Range offsets) {
  const auto base = std::bit_cast<std::uintptr_t>(data);
  return {base + offsets.begin, base + offsets.end};
}

// Sorts by a key, and calls `see` for each stretch of equal keys.
void for_each_group(std::vector<const Transfer*>& all, auto key, auto see) {
  const auto order = [&](const Transfer* transfer) { return std::pair(key(*transfer), transfer); };
  if (!std::ranges::is_sorted(all, {}, order)) std::ranges::sort(all, {}, order);
  for (auto first = all.begin(), last = first; first != all.end(); first = last) {
    while (last != all.end() && key(**last) == key(**first)) ++last;
    see(std::span(first, last));
  }
}

}  // namespace

struct Batch::Impl {
  void add_list(const Transfer& transfer, const detail::CheckedList& list) {
    if (list.blocks.empty()) return;
    detail::check_inside(transfer.from, list.from.end, "source");
    detail::check_inside(transfer.to, list.to.end, "destination");
    if (list.blocks.size() == 1) {
      merged.emplace_back(transfer.from, transfer.to, list.blocks.front());
    } else {
      merged.emplace_back(transfer.from, transfer.to, list.blocks);
    }
    overlaps.add(merged.back(), addresses_of(transfer.from.data, list.from),
                 addresses_of(transfer.to.data, list.to));
  }

  void add_strided(const Transfer& transfer) {
    if (transfer.shape.empty() || transfer.items() == 0) return;
    const detail::Lattice from(transfer, detail::Side::source);
    const detail::Lattice to(transfer, detail::Side::destination);
    to.check_runs_apart();
    merged.emplace_back(transfer).shape.reduce();
    overlaps.add(merged.back(), from.span(), to.span());
  }

  // Tensors that share their lists, as the layers of a cache do, share this check.
  void add_indexed(const Transfer& transfer) {
    const Indexing& indexing = *transfer.indexing;
    const bool is_new = checked_indexing == nullptr || *checked_indexing != indexing;
    if (is_new) {
      detail::check_indices(indexing);
      overlaps.add_indices(indexing.from.indices);
      overlaps.add_indices(indexing.to.indices);
    }
    checked_indexing = &indexing;
    add_strided(transfer);
  }

  void add_lists() {
    const auto same_list = [](const Transfer& t) {
      return std::pair(t.blocks.data(), t.blocks.size());
    };
    for_each_group(with_lists, same_list, [&](std::span<const Transfer*> sharing) {
      const detail::CheckedList list = lists.check(*sharing.front());
      for (const Transfer* transfer : sharing) add_list(*transfer, list);
    });
  }

  void add_singles() {
    const auto same_ends = [](const Transfer& t) {
      return std::tuple(t.to.data, t.from.data, t.to.bytes, t.from.bytes, t.to.memory,
                        t.from.memory);
    };
    std::span<Block> room = lists.room_for(singles.size());
    for_each_group(singles, same_ends, [&](std::span<const Transfer*> group) {
      std::ranges::transform(group, room.begin(), [](const Transfer* t) {
        return Block{t->from_offset, t->to_offset, t->shape.width()};
      });
      add_list(*group.front(), lists.tidy(room.first(group.size()), *group.front()));
      room = room.subspan(group.size());
    });
  }

  std::vector<Transfer> merged;
  std::vector<const Transfer*> with_lists;
  std::vector<const Transfer*> singles;
  const Indexing* checked_indexing = nullptr;
  detail::ListChecker lists;
  detail::OverlapFinder overlaps;
};

Batch::Batch() : impl_(std::make_unique<Impl>()) {}
Batch::Batch(Batch&&) noexcept = default;
Batch& Batch::operator=(Batch&&) noexcept = default;
Batch::~Batch() = default;

std::span<const Transfer> Batch::merge(std::span<const Transfer> transfers) {
  Impl& batch = *impl_;
  batch.merged.clear();
  batch.merged.reserve(transfers.size());  // The overlap finder points into it.
  batch.with_lists.clear();
  batch.singles.clear();
  batch.checked_indexing = nullptr;
  batch.lists.clear();
  batch.overlaps.clear();
  for (const Transfer& transfer : transfers) {
    if (transfer.is_list()) {
      if (transfer.indexing || !transfer.shape.empty()) {
        detail::invalid("a transfer has a list of blocks or a shape, not both");
      }
      batch.with_lists.push_back(&transfer);
    } else if (transfer.indexing) {
      batch.add_indexed(transfer);
    } else if (transfer.shape.dims() == 1 && transfers.size() > 1) {
      batch.singles.push_back(&transfer);
    } else {
      batch.add_strided(transfer);
    }
  }
  if (!batch.with_lists.empty()) batch.add_lists();
  if (!batch.singles.empty()) batch.add_singles();
  batch.overlaps.check();
  return batch.merged;
}

}  // namespace copyplan

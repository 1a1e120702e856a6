#include "copyplan/backends/batch.hpp"

#include "bounds.hpp"
#include "common/radix_sort.hpp"
#include "overlap.hpp"

namespace copyplan {

std::vector<Block> blocks_of(std::span<const BlockPair> pairs, std::uint64_t block_bytes) {
  std::vector<Block> blocks;
  blocks.reserve(pairs.size());
  for (const BlockPair& pair : pairs) {
    blocks.push_back({detail::saturated_product(pair.from, block_bytes),
                      detail::saturated_product(pair.to, block_bytes), block_bytes});
  }
  return blocks;
}

struct Batch::Impl {
  // A list in order of destination, merged, with the offsets that it touches.
  struct List {
    std::span<const Block> blocks;
    Range from;
    Range to;
    bool is_tidy = true;  // As it was given.
  };

  static List scan(std::span<const Block> blocks) {
    Range from_span{~Index{0}, 0};
    std::uint64_t from_end = ~Index{0};
    std::uint64_t to_end = 0;
    std::uint64_t alarms = 0;  // The top bit is set by an overflow, a step back or an empty block.
    std::uint64_t closest = ~Index{0};
    for (const auto [from, to, bytes] : blocks) {
      alarms |= from | to | to_end | bytes | (to - to_end) | (bytes - 1);
      closest = std::min(closest, (to - to_end) | (from - from_end));
      from_end = from + bytes;
      to_end = to + bytes;
      from_span = {std::min(from_span.begin, from), std::max(from_span.end, from_end)};
    }
    const bool is_tidy = (alarms | to_end) < kByteLimit && closest != 0;
    return {blocks, from_span, {blocks.front().to, to_end}, is_tidy};
  }

  // Sorts and merges in place.
  List tidy(std::span<Block> list, const Transfer& transfer) {
    detail::radix_sort(list, spare, &Block::to);
    std::size_t count = 0;
    for (const Block block : list) {
      if (block.bytes == 0) continue;
      detail::check_inside(transfer.from, detail::saturated_sum(block.from, block.bytes), "source");
      detail::check_inside(transfer.to, detail::saturated_sum(block.to, block.bytes),
                           "destination");
      Block& last = list[count - (count > 0)];
      if (count > 0 && block.to < last.to + last.bytes) {
        detail::refuse_overlap(transfer.to.memory,
                               std::bit_cast<std::uintptr_t>(transfer.target(block.to)), true);
      }
      if (count > 0 && block.to == last.to + last.bytes && block.from == last.from + last.bytes) {
        last.bytes += block.bytes;
      } else {
        list[count++] = block;
      }
    }
    return count == 0 ? List{} : scan(list.first(count));
  }

  std::span<Block> room_for(std::size_t count) {
    if (list_count == lists.size()) lists.emplace_back();
    std::vector<Block>& list = lists[list_count++];
    if (list.size() < count) list.resize(count);
    return std::span(list).first(count);
  }

  void add(const Transfer& transfer, Range from, Range to) {
    detail::check_inside(transfer.from, from.end, "source");
    detail::check_inside(transfer.to, to.end, "destination");
    const auto addresses = [](const void* data, Range offsets) {
      const auto base = std::bit_cast<std::uintptr_t>(data);
      return Range{base + offsets.begin, base + offsets.end};
    };
    overlaps.add(merged.emplace_back(transfer), addresses(transfer.from.data, from),
                 addresses(transfer.to.data, to));
  }

  void add_list(const Transfer& transfer, const List& list) {
    if (list.blocks.empty()) return;
    add(list.blocks.size() == 1 ? Transfer(transfer.from, transfer.to, list.blocks.front())
                                : Transfer(transfer.from, transfer.to, list.blocks),
        list.from, list.to);
  }

  void add_strided(const Transfer& transfer) {
    const detail::Lattice from(transfer.from, transfer.from_offset, transfer.shape, &Axis::from);
    const detail::Lattice to(transfer.to, transfer.to_offset, transfer.shape, &Axis::to);
    to.check_runs_apart();
    merged.emplace_back(transfer).shape.reduce();
    overlaps.add(merged.back(), from.span(), to.span());
  }

  // Sorts by a key, and calls `see` for each stretch of equal keys.
  static void for_each_group(std::vector<const Transfer*>& all, auto key, auto see) {
    const auto order = [&](const Transfer* transfer) {
      return std::pair(key(*transfer), transfer);
    };
    if (!std::ranges::is_sorted(all, {}, order)) std::ranges::sort(all, {}, order);
    for (auto first = all.begin(), last = first; first != all.end(); first = last) {
      while (last != all.end() && key(**last) == key(**first)) ++last;
      see(std::span(first, last));
    }
  }

  void add_lists() {
    const auto same_list = [](const Transfer& t) {
      return std::pair(t.blocks.data(), t.blocks.size());
    };
    for_each_group(with_lists, same_list, [&](std::span<const Transfer*> sharing) {
      List list = scan(sharing.front()->blocks);
      if (!list.is_tidy) {
        const std::span<Block> copy = room_for(list.blocks.size());
        std::ranges::copy(list.blocks, copy.begin());
        list = tidy(copy, *sharing.front());
      }
      for (const Transfer* transfer : sharing) add_list(*transfer, list);
    });
  }

  void add_singles() {
    const auto same_ends = [](const Transfer& t) {
      return std::tuple(t.to.data, t.from.data, t.to.bytes, t.from.bytes, t.to.memory,
                        t.from.memory);
    };
    std::span<Block> room = room_for(singles.size());
    for_each_group(singles, same_ends, [&](std::span<const Transfer*> group) {
      std::ranges::transform(group, room.begin(), [](const Transfer* t) {
        return Block{t->from_offset, t->to_offset, t->shape.width()};
      });
      add_list(*group.front(), tidy(room.first(group.size()), *group.front()));
      room = room.subspan(group.size());
    });
  }

  std::vector<Transfer> merged;
  std::vector<const Transfer*> with_lists;
  std::vector<const Transfer*> singles;
  std::vector<std::vector<Block>> lists;
  std::size_t list_count = 0;
  std::vector<Block> spare;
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
  batch.list_count = 0;
  batch.overlaps.clear();
  for (const Transfer& transfer : transfers) {
    if (transfer.is_list()) {
      batch.with_lists.push_back(&transfer);
    } else if (transfer.shape.empty()) {
      continue;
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

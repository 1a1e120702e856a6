#include "overlap.hpp"

#include "bounds.hpp"
#include "common/radix_sort.hpp"

namespace copyplan::detail {
namespace {

std::uint64_t base_of(const Transfer& transfer, Side side) {
  return std::bit_cast<std::uintptr_t>(side == Side::source ? transfer.from.data
                                                            : transfer.to.data);
}

const Table& table_of(const Indexing& indexing, Side side) {
  return side == Side::source ? indexing.from : indexing.to;
}

// One address is one byte, whichever of the host's memories it is said to be in.
Memory space_of(Memory memory) { return memory.is_gpu ? memory : host(); }

}  // namespace

void refuse_overlap(Memory memory, std::uintptr_t address, bool both_written) {
  fail(ErrorCode::overlap, "one submission ", both_written ? "writes" : "both reads and writes",
       " a byte at or after 0x", std::hex, address, std::dec, " in ", memory,
       both_written ? " twice" : "",
       "; its transfers run in any order, so submit these one after the other");
}

Indices OverlapFinder::Use::indices() const {
  if (transfer == nullptr || !transfer->indexing) return {};
  return table_of(*transfer->indexing, side).indices;
}

void OverlapFinder::add(const Transfer& transfer, Range from, Range to) {
  uses_.push_back({space_of(transfer.from.memory), from, &transfer, Side::source});
  uses_.push_back({space_of(transfer.to.memory), to, &transfer, Side::destination});
}

void OverlapFinder::add_indices(const Indices& indices) {
  if (indices.bytes() == 0) return;
  const auto first = std::bit_cast<std::uintptr_t>(indices.data);
  uses_.push_back(
      {space_of(indices.memory), {first, first + indices.bytes()}, nullptr, Side::source});
}

// A side with a list of indices counts as its whole table.
void OverlapFinder::find_parts(std::span<const Use> uses) {
  parts_.clear();
  for (const Use& use : uses) {
    if (use.transfer == nullptr) {
      parts_.push_back({{use.span.begin, use.span.size()}, &use});
    } else if (!use.transfer->is_list()) {
      parts_.push_back({{*use.transfer, use.side}, &use});
    } else {
      const std::uint64_t base = base_of(*use.transfer, use.side);
      for (const Block& block : use.transfer->blocks) {
        parts_.push_back({{base + (use.is_written() ? block.to : block.from), block.bytes}, &use});
      }
    }
  }
}

void OverlapFinder::check_gpu_lists(std::span<const Use> uses) {
  find_parts(uses);
  for (const Part& table : parts_) {
    if (!table.use->indices().is_on_gpu()) continue;
    for (const Part& other : parts_) {
      const bool could_clash = table.use->is_written() || other.use->is_written();
      if (&other == &table || !could_clash || !table.lattice.meets(other.lattice)) continue;
      fail(ErrorCode::overlap, "indices in a GPU's memory could select bytes in ",
           table.use->memory, " that the submission also ",
           other.use->is_written() ? "writes" : "reads",
           "; put the indices on the host, or waive the checks");
    }
  }
}

// False if it depends on which items some indices select.
bool OverlapFinder::decide_by_pairs(std::span<const Use> uses) {
  find_parts(uses);
  for (auto a = parts_.begin(); a != parts_.end(); ++a) {
    for (auto b = a + 1; b != parts_.end(); ++b) {
      const int writers = int{a->use->is_written()} + int{b->use->is_written()};
      if (writers == 0 || !a->lattice.meets(b->lattice)) continue;
      if (a->use->indices().exists() || b->use->indices().exists()) return false;
      refuse_overlap(a->use->memory, intersection(a->lattice.span(), b->lattice.span()).begin,
                     writers == 2);
    }
  }
  return true;
}

void OverlapFinder::list_runs(const Use& use) {
  const bool is_written = use.is_written();
  if (use.transfer == nullptr) return stretches_.push_back({use.span.begin, use.span.end, false});
  const Transfer& transfer = *use.transfer;
  const auto add = [&, base = base_of(transfer, use.side)](const Block& block) {
    const std::uint64_t begin = base + (is_written ? block.to : block.from);
    stretches_.push_back({begin, begin + block.bytes, is_written});
  };
  if (!transfer.indexing) return transfer.for_each_block(add);
  // An item that is selected twice does not clash with itself.
  const Table& table = table_of(*transfer.indexing, use.side);
  const auto item_at = [&](Index position) { return table.at(position); };
  repeats_.visit(transfer.items(), table.items, item_at, [&](Index position, bool is_last) {
    if (!is_last) return;
    const Index skip = table.offset_at(position);
    transfer.shape.for_each_run(
        transfer.from_offset + skip, transfer.to_offset + skip,
        [&](Index from, Index to) { add({from, to, transfer.shape.width()}); });
  });
}

void OverlapFinder::check_runs(std::span<const Use> uses) {
  stretches_.clear();
  for (const Use& use : uses) list_runs(use);
  radix_sort(std::span(stretches_), spare_, &Stretch::begin);
  std::uint64_t read_to = 0;
  std::uint64_t written_to = 0;
  for (const auto& [begin, end, is_written] : stretches_) {
    if (begin < written_to || (is_written && begin < read_to)) {
      refuse_overlap(uses.front().memory, begin, is_written && begin < written_to);
    }
    std::uint64_t& reached = is_written ? written_to : read_to;
    reached = std::max(reached, end);
  }
}

// Compares all pairs of parts by their strides, or sorts all runs, whichever is less work.
void OverlapFinder::check_cluster(std::span<Use> uses) {
  const auto has_gpu_list = [](const Use& use) { return use.indices().is_on_gpu(); };
  if (std::ranges::any_of(uses, has_gpu_list)) {
    check_gpu_lists(uses);
    uses = uses.first(uses.size() - std::ranges::remove_if(uses, has_gpu_list).size());
  }
  std::uint64_t parts = 0;
  std::uint64_t runs = 0;
  for (const Use& use : uses) {
    const Transfer* const transfer = use.transfer;
    parts += transfer != nullptr && transfer->is_list() ? transfer->blocks.size() : 1;
    if (transfer != nullptr) runs += transfer->items() * transfer->shape.runs();
  }
  if (parts * parts >= runs || !decide_by_pairs(uses)) check_runs(uses);
}

void OverlapFinder::check() {
  std::ranges::sort(uses_, {}, [](const Use& u) { return std::pair(u.memory, u.span.begin); });
  for (auto first = uses_.begin(), last = first; first != uses_.end(); first = last) {
    std::uint64_t end = first->span.end;
    bool any_written = false;
    for (; last != uses_.end() && last->memory == first->memory && last->span.begin < end; ++last) {
      end = std::max(end, last->span.end);
      any_written |= last->is_written();
    }
    if (last - first > 1 && any_written) check_cluster({first, last});
  }
}

}  // namespace copyplan::detail

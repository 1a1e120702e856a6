#include "overlap.hpp"

#include "bounds.hpp"
#include "common/radix_sort.hpp"

namespace copyplan::detail {
namespace {

std::uint64_t address_of(const Transfer& transfer, const Block& block, bool is_written) {
  return std::bit_cast<std::uintptr_t>(is_written ? transfer.target(block.to)
                                                  : transfer.source(block.from));
}

// An address in both, if there is one.
std::optional<std::uint64_t> meet(const Lattice& a, const Lattice& b) {
  const Range common = intersection(a.span(), b.span());
  if (common.empty()) return std::nullopt;
  if (a.step() < b.step()) return meet(b, a);
  if (a.step() == 0) return common.begin;
  // With equal steps the pattern repeats, so the first few parts decide.
  const std::uint64_t first = a.first_past(common.begin);
  const std::uint64_t stop = a.step() == b.step() ? std::min(a.count(), first + 3) : a.count();
  for (std::uint64_t i = first; i < stop && a.part(i).begin < common.end; ++i) {
    if (const auto found = meet(a.part(i), b)) return found;
  }
  return std::nullopt;
}

}  // namespace

void refuse_overlap(Memory memory, std::uintptr_t address, bool both_written) {
  fail(ErrorCode::overlap, "one submission ", both_written ? "writes" : "both reads and writes",
       " the byte at 0x", std::hex, address, std::dec, " in ", memory, both_written ? " twice" : "",
       "; its transfers run in any order, so submit these one after the other");
}

void OverlapFinder::add(const Transfer& transfer, Range from, Range to) {
  const auto span = [](const void* data, Range offsets) {
    const auto base = std::bit_cast<std::uintptr_t>(data);
    return Range{base + offsets.begin, base + offsets.end};
  };
  sides_.push_back({transfer.from.memory, span(transfer.from.data, from), &transfer, false});
  sides_.push_back({transfer.to.memory, span(transfer.to.data, to), &transfer, true});
}

void OverlapFinder::check_pairs(std::span<const Side> sides) {
  lattices_.clear();
  for (const Side& side : sides) {
    const Transfer& transfer = *side.transfer;
    for (const Block& block : transfer.blocks) {
      lattices_.push_back(
          {{address_of(transfer, block, side.is_written), {block.bytes}, {}}, side.is_written});
    }
    if (transfer.is_list()) continue;
    const Pitch pitch = side.is_written ? transfer.shape.to : transfer.shape.from;
    lattices_.push_back({{side.span.begin, transfer.shape.extent, pitch}, side.is_written});
  }
  for (auto a = lattices_.begin(); a != lattices_.end(); ++a) {
    for (auto b = a + 1; b != lattices_.end(); ++b) {
      if (!a->second && !b->second) continue;
      if (const auto found = meet(a->first, b->first)) {
        refuse_overlap(sides.front().memory, *found, a->second && b->second);
      }
    }
  }
}

void OverlapFinder::check_runs(std::span<const Side> sides) {
  stretches_.clear();
  for (const Side& side : sides) {
    const Transfer& transfer = *side.transfer;
    transfer.for_each_block([&](const Block& block) {
      const std::uint64_t begin = address_of(transfer, block, side.is_written);
      stretches_.push_back({begin, begin + block.bytes, side.is_written});
    });
  }
  radix_sort(std::span(stretches_), spare_, &Stretch::begin);
  std::uint64_t read_to = 0;
  std::uint64_t written_to = 0;
  for (const auto& [begin, end, is_written] : stretches_) {
    if (begin < written_to || (is_written && begin < read_to)) {
      refuse_overlap(sides.front().memory, begin, is_written && begin < written_to);
    }
    std::uint64_t& reached = is_written ? written_to : read_to;
    reached = std::max(reached, end);
  }
}

void OverlapFinder::check() {
  std::ranges::sort(sides_, {}, [](const Side& s) { return std::pair(s.memory, s.span.begin); });
  for (auto first = sides_.begin(), last = first; first != sides_.end(); first = last) {
    std::uint64_t end = first->span.end;
    std::uint64_t runs = 0;
    bool any_written = false;
    std::uint64_t regions = 0;
    for (; last != sides_.end() && last->memory == first->memory && last->span.begin < end;
         ++last) {
      end = std::max(end, last->span.end);
      runs += last->transfer->shape.extent.rows * last->transfer->shape.extent.planes;
      any_written |= last->is_written;
      regions += std::max<std::size_t>(last->transfer->blocks.size(), 1);
    }
    const std::span<const Side> cluster(first, last);
    if (cluster.size() == 1 || !any_written) continue;
    regions* regions < runs ? check_pairs(cluster) : check_runs(cluster);
  }
}

}  // namespace copyplan::detail

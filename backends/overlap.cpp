#include "overlap.hpp"

#include "bounds.hpp"
#include "common/radix_sort.hpp"

namespace copyplan::detail {
namespace {

std::uint64_t address_of(const Transfer& transfer, const Block& block, bool is_written) {
  return std::bit_cast<std::uintptr_t>(is_written ? transfer.target(block.to)
                                                  : transfer.source(block.from));
}

}  // namespace

void refuse_overlap(Memory memory, std::uintptr_t address, bool both_written) {
  fail(ErrorCode::overlap, "one submission ", both_written ? "writes" : "both reads and writes",
       " a byte at or after 0x", std::hex, address, std::dec, " in ", memory,
       both_written ? " twice" : "",
       "; its transfers run in any order, so submit these one after the other");
}

void OverlapFinder::add(const Transfer& transfer, Range from, Range to) {
  sides_.push_back({transfer.from.memory, from, &transfer, false});
  sides_.push_back({transfer.to.memory, to, &transfer, true});
}

void OverlapFinder::check_pairs(std::span<const Side> sides) {
  lattices_.clear();
  for (const Side& side : sides) {
    const Transfer& transfer = *side.transfer;
    for (const Block& block : transfer.blocks) {
      lattices_.push_back(
          {{address_of(transfer, block, side.is_written), block.bytes}, side.is_written});
    }
    if (transfer.is_list()) continue;
    lattices_.emplace_back(
        side.is_written ? Lattice(transfer.to, transfer.to_offset, transfer.shape, &Axis::to)
                        : Lattice(transfer.from, transfer.from_offset, transfer.shape, &Axis::from),
        side.is_written);
  }
  for (auto a = lattices_.begin(); a != lattices_.end(); ++a) {
    for (auto b = a + 1; b != lattices_.end(); ++b) {
      if (!a->second && !b->second) continue;
      if (a->first.meets(b->first)) {
        refuse_overlap(sides.front().memory, std::max(a->first.span().begin, b->first.span().begin),
                       a->second && b->second);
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
      runs += last->transfer->shape.runs();
      any_written |= last->is_written;
      regions += std::max<std::size_t>(last->transfer->blocks.size(), 1);
    }
    const std::span<const Side> cluster(first, last);
    if (cluster.size() == 1 || !any_written) continue;
    regions* regions < runs ? check_pairs(cluster) : check_runs(cluster);
  }
}

}  // namespace copyplan::detail

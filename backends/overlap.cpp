#include "overlap.hpp"

#include "bounds.hpp"
#include "radix_sort.hpp"

namespace copyplan::detail {
namespace {

// A strided set of addresses, seen as `count()` copies of `part(0)` that are `step()` apart.
struct Lattice {
  std::uint64_t begin;
  Extent extent;
  Pitch pitch;

  [[nodiscard]] Range span() const { return {begin, begin + reach(extent, pitch)}; }
  [[nodiscard]] std::uint64_t count() const {
    return extent.planes > 1 ? extent.planes : extent.rows;
  }
  [[nodiscard]] std::uint64_t step() const {
    return extent.planes > 1 ? pitch.plane : extent.rows > 1 ? pitch.row : 0;
  }
  [[nodiscard]] Lattice part(std::uint64_t index) const {
    return {begin + index * step(), {extent.width, extent.planes > 1 ? extent.rows : 1}, pitch};
  }
  // The first part that ends past an address.
  [[nodiscard]] std::uint64_t first_past(std::uint64_t address) const {
    const std::uint64_t end = part(0).span().end;
    return address < end ? 0 : (address - end) / step() + 1;
  }
};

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
  const auto lattice = [](const Side& side) {
    const Strided& shape = side.transfer->shape;
    return Lattice{side.span.begin, shape.extent, side.is_written ? shape.to : shape.from};
  };
  for (auto a = sides.begin(); a != sides.end(); ++a) {
    for (auto b = a + 1; b != sides.end() && b->span.begin < a->span.end; ++b) {
      if (!a->is_written && !b->is_written) continue;
      if (const auto found = meet(lattice(*a), lattice(*b))) {
        refuse_overlap(a->memory, *found, a->is_written && b->is_written);
      }
    }
  }
}

void OverlapFinder::check_runs(std::span<const Side> sides) {
  stretches_.clear();
  for (const Side& side : sides) {
    const Transfer& transfer = *side.transfer;
    transfer.for_each_block([&](const Block& block) {
      const auto begin = std::bit_cast<std::uintptr_t>(
          side.is_written ? transfer.target(block.to) : transfer.source(block.from));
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
    bool any_list = false;
    for (; last != sides_.end() && last->memory == first->memory && last->span.begin < end;
         ++last) {
      end = std::max(end, last->span.end);
      runs += last->transfer->shape.extent.rows * last->transfer->shape.extent.planes;
      any_written |= last->is_written;
      any_list |= last->transfer->is_list();
    }
    const std::span<const Side> cluster(first, last);
    if (cluster.size() == 1 || !any_written) continue;
    // Comparing two strided regions takes about as long as sorting four of their rows.
    const bool few_pairs = !any_list && cluster.size() * cluster.size() < runs;
    few_pairs ? check_pairs(cluster) : check_runs(cluster);
  }
}

}  // namespace copyplan::detail

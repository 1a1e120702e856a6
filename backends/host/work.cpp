#include "host/work.hpp"

#include <algorithm>
#include <bit>

#include "host/system.hpp"

namespace copyplan::detail {
namespace {

constexpr Index kMissWeight = 256;  // A run that lies apart costs a cache miss, however short.
constexpr Index kHugePageBytes = 2 << 20;

Index run_weight(const Strided& shape) {
  if (shape.dims() == 1) return shape.width() + kMissWeight;
  if (wants_tiles(shape)) return 2 * shape.width();
  const Axis& fastest = shape.axes().front();
  const Index step = std::max(magnitude(fastest.from), magnitude(fastest.to));
  return shape.width() + std::min(step - std::min(step, shape.width()), kMissWeight);
}

}  // namespace

Index weight_of(const Transfer& transfer) {
  constexpr std::size_t kSamples = 64;
  const std::span<const Block> list = transfer.blocks;
  if (list.empty()) return transfer.items() * transfer.shape.runs() * run_weight(transfer.shape);
  const std::size_t step = list.size() / kSamples + 1;
  Index weight = 0;
  for (std::size_t i = 0; i < list.size(); i += step)
    weight += step * (list[i].bytes + kMissWeight);
  return weight;
}

void CopyWork::clear() {
  tasks_.clear();
  ends_.clear();
}

void CopyWork::push(const Transfer& transfer, const Cut& cut) {
  const Index first = grains();
  ends_.push_back(first + tasks_.emplace_back(transfer, cut).size());
}

void CopyWork::add_list(const Transfer& transfer) {
  const std::span<const Block> list = transfer.blocks;
  std::size_t first = 0;
  Index weight = 0;
  const auto close_grain = [&](std::size_t stop, std::size_t next) {
    if (first < stop) push({transfer.from, transfer.to, list.subspan(first, stop - first)}, {});
    first = next;
    weight = 0;
  };
  for (std::size_t i = 0; i < list.size(); ++i) {
    weight += list[i].bytes + kMissWeight;
    if (weight < kGrainWeight) continue;
    const bool is_long = list[i].bytes > 2 * kGrainWeight;
    close_grain(is_long ? i : i + 1, i + 1);
    if (is_long) add({transfer.from, transfer.to, list[i]});
  }
  close_grain(list.size(), list.size());
}

void CopyWork::add(const Transfer& transfer) {
  if (transfer.is_list()) return add_list(transfer);
  if (transfer.shape.empty() || transfer.items() == 0) return;
  const Transfer turned = facing(transfer, Side::destination);
  const Strided& shape = turned.shape;
  if (wants_tiles(shape) && shape.bytes() > kGrainWeight) {
    return push(turned, tile_of(shape, kGrainWeight));
  }
  const Index runs = kGrainWeight / run_weight(shape);
  push(turned, slab_of(turned, runs > 0 ? (runs + 1) * shape.width() : kGrainWeight));
}

void CopyWork::run(Index grain) const noexcept {
  const auto task =
      static_cast<std::size_t>(std::ranges::upper_bound(ends_, grain) - ends_.begin());
  const Index first = task == 0 ? 0 : ends_[task - 1];
  copy_on_this_thread(tasks_[task][grain - first], stores);
}

PageWork::PageWork(const Transfer& transfer) {
  constexpr Index kLeastBytes = 4 * kHugePageBytes;
  const Index bytes = transfer.items() * transfer.shape.bytes();
  if (bytes < kLeastBytes || transfer.to.memory.is_gpu) return;
  const Transfer turned = facing(transfer, Side::destination);
  Index dense = turned.shape.width();
  for (const Axis& axis : turned.shape.axes()) {
    if (magnitude(axis.to) != dense) return;
    dense *= axis.count;
  }
  if (const std::optional<Indexing>& indexing = turned.indexing) {
    if (indexing->to.indices.exists() || indexing->to.stride != static_cast<Stride>(dense)) return;
  }
  std::byte* const first = turned.target(turned.to_offset);
  if (is_untouched(first + bytes / 2)) bytes_ = {first, bytes};
}

// The grains begin at huge pages, so the first and the last may be short.
Index PageWork::grains() const {
  const Index lead = std::bit_cast<std::uintptr_t>(bytes_.data()) % kHugePageBytes;
  return (lead + bytes_.size() + kHugePageBytes - 1) / kHugePageBytes;
}

void PageWork::run(Index grain) const noexcept {
  const Index lead = std::bit_cast<std::uintptr_t>(bytes_.data()) % kHugePageBytes;
  const Index begin = std::max(grain * kHugePageBytes, lead) - lead;
  const Index end = std::min((grain + 1) * kHugePageBytes - lead, bytes_.size());
  populate(bytes_.subspan(begin, end - begin));
}

}  // namespace copyplan::detail

#include "cuda/by_hand.hpp"

#include <cstring>

#include "copyplan/backends/host.hpp"

namespace copyplan::bench {
namespace {

constexpr std::uint64_t kChunkBytes = 2 * kMiB;
constexpr std::uint64_t kPieceBytes = 64 * kKiB;

std::uint64_t address_of(const void* pointer) { return std::bit_cast<std::uint64_t>(pointer); }

void copy_rows(const Rows& rows) {
  constexpr unsigned kAhead = 8;
  const auto row_of = [](const Rows::Side& side, unsigned layer, unsigned i) {
    return side.row(side.list != nullptr ? side.list[i] : i) + layer * side.layer;
  };
  const bool is_large = rows.width * rows.count * rows.layers > kPieceBytes;
#pragma omp parallel for collapse(2) num_threads(packing_threads()) if (is_large)
  for (unsigned layer = 0; layer < rows.layers; ++layer) {
    for (unsigned i = 0; i < rows.count; ++i) {
      if (i + kAhead < rows.count) {
        __builtin_prefetch(row_of(rows.from, layer, i + kAhead));
        __builtin_prefetch(row_of(rows.to, layer, i + kAhead));
      }
      std::memcpy(row_of(rows.to, layer, i), row_of(rows.from, layer, i), rows.width);
    }
  }
}

void copy_blocks(std::span<const Block> blocks) {
#pragma omp parallel for num_threads(packing_threads()) schedule(guided) if (blocks.size() > 4)
  for (const Block& block : blocks) {
    std::memcpy(std::bit_cast<void*>(block.to), std::bit_cast<void*>(block.from), block.bytes);
  }
}

// Some rows of one layer.
Rows::Side part_of(Rows::Side side, unsigned layer, unsigned first) {
  side.first += layer * side.layer;
  if (side.list != nullptr) {
    side.list += first;
  } else {
    side.first += first * side.pitch;
  }
  return side;
}

}  // namespace

unsigned packing_threads() {
  static const unsigned threads = std::clamp(HostBackend().threads() * 3 / 4, 1U, 12U);
  return threads;
}

ByHand::~ByHand() {
  for (cudaEvent_t event : events_) cudaEventDestroy(event);
}

void ByHand::load(const Work& work) {
  work_ = &work;
  rows_.clear();
  blocks_.clear();
  const auto side = [](const void* first, Pitch pitch) {
    return Rows::Side{std::bit_cast<std::byte*>(first), pitch.row, pitch.plane, nullptr};
  };
  const Transfer& first = work.transfers.front();
  std::uint64_t width = work.block_bytes;
  if (!first.is_list()) width = work.transfers.back().shape.width();
  if (width == 0 || width > kPieceBytes) {
    for (const Transfer& transfer : work.transfers) {
      transfer.for_each_block([&](const Block& block) {
        for (std::uint64_t at = 0; at < block.bytes; at += kPieceBytes) {
          blocks_.push_back({address_of(transfer.source(block.from + at)),
                             address_of(transfer.target(block.to + at)),
                             std::min(kPieceBytes, block.bytes - at)});
        }
      });
    }
  } else if (first.is_list()) {  // The tensors follow each other.
    const Pitch pitch{width, first.from.bytes};
    rows_.push_back({side(first.from.data, pitch), side(first.to.data, pitch), width,
                     unsigned(work.pairs.size()), unsigned(work.transfers.size())});
    rows_[0].from.list = work.sources.data();
    rows_[0].to.list = work.targets.data();
  } else {
    for (const Transfer& transfer : work.transfers) {
      const auto [extent, from, to] = *transfer.shape.pitched();
      rows_.push_back({side(transfer.source(transfer.from_offset), from),
                       side(transfer.target(transfer.to_offset), to), extent.width,
                       unsigned(extent.rows), unsigned(extent.planes)});
    }
  }
}

// Appends to the pinned table. An upload is of all that the table holds.
template <class Entry>
const Entry* ByHand::place(std::span<const Entry> list, Table table) {
  auto* const pinned = static_cast<std::byte*>(pinned_table_.get().data);
  auto* const device = static_cast<std::byte*>(device_table_.get().data);
  const std::uint64_t at = table_used_;
  std::memcpy(pinned + at, list.data(), list.size_bytes());
  table_used_ += list.size_bytes();
  if (table == Table::pinned) return reinterpret_cast<const Entry*>(pinned + at);
  must(cudaMemcpyAsync(device, pinned, table_used_, cudaMemcpyDefault, track_.stream));
  return reinterpret_cast<const Entry*>(device + at);
}

void ByHand::direct_rows(Table table) {
  if (rows_[0].from.list == nullptr) return launch_rows(rows_, track_.stream);
  Rows rows = rows_[0];
  place<unsigned>(work_->sources, Table::pinned);
  rows.to.list = place<unsigned>(work_->targets, table);
  rows.from.list = rows.to.list - rows.count;
  launch_rows({&rows, 1}, track_.stream);
}

void ByHand::direct(Table table) {
  table_used_ = 0;
  if (!rows_.empty()) return direct_rows(table);
  launch_blocks(place<Block>(blocks_, table), blocks_.size(), track_.stream);
}

void ByHand::stage_chunk(bool is_upload, const std::function<void()>& on_gpu,
                         std::function<void()> on_host) {
  if (is_upload) on_host();
  on_gpu();
  if (is_upload) return;
  if (events_.size() == unpacking_.size()) {
    must(cudaEventCreateWithFlags(&events_.emplace_back(), cudaEventDisableTiming));
  }
  must(cudaEventRecord(events_[unpacking_.size()], track_.stream));
  unpacking_.push_back(std::move(on_host));
}

void ByHand::stage_rows(const Rows& all, const unsigned* gpu_list, bool is_upload) {
  const auto chunk = static_cast<unsigned>(std::max<std::uint64_t>(kChunkBytes / all.width, 1));
  const unsigned layers_in_chunk = std::max(chunk / all.count, 1U);
  for (unsigned layer = 0; layer < all.layers; layer += layers_in_chunk) {
    for (unsigned first = 0; first < all.count; first += chunk) {
      const unsigned count = std::min(chunk, all.count - first);
      const unsigned layers = std::min(layers_in_chunk, all.layers - layer);
      const Rows::Side staged{stage_, all.width, all.width * count, nullptr};
      stage_ += (staged.layer * layers + 255) / 256 * 256;
      Rows in{part_of(all.from, layer, first), staged, all.width, count, layers};
      Rows out{staged, part_of(all.to, layer, first), all.width, count, layers};
      if (gpu_list != nullptr) (is_upload ? out.to : in.from).list = gpu_list + first;
      stage_chunk(
          is_upload, [&] { launch_rows({is_upload ? &out : &in, 1}, track_.stream); },
          [rows = is_upload ? in : out] { copy_rows(rows); });
    }
  }
}

void ByHand::stage_blocks(bool is_upload) {
  staged_blocks_.resize(2 * blocks_.size());
  Block* const in = staged_blocks_.data();
  Block* const out = in + blocks_.size();
  for (std::size_t first = 0, last = 0; first < blocks_.size(); first = last) {
    for (const std::byte* stop = stage_ + kChunkBytes; last < blocks_.size() && stage_ < stop;
         ++last) {
      const auto [from, to, bytes] = blocks_[last];
      stage_ += ((is_upload ? to : from) - address_of(stage_)) % 16;
      in[last] = {from, address_of(stage_), bytes};
      out[last] = {address_of(stage_), to, bytes};
      stage_ += bytes;
    }
    const std::span<const Block> for_gpu((is_upload ? out : in) + first, last - first);
    const std::span<const Block> for_host((is_upload ? in : out) + first, last - first);
    stage_chunk(
        is_upload,
        [&] { launch_blocks(place(for_gpu, Table::pinned), for_gpu.size(), track_.stream); },
        [for_host] { copy_blocks(for_host); });
  }
}

void ByHand::staged(bool is_upload) {
  table_used_ = 0;
  stage_ = static_cast<std::byte*>(track_.arenas.target(Place::pinned).data);
  unpacking_.clear();
  if (rows_.empty()) stage_blocks(is_upload);
  for (const Rows& rows : rows_) {
    const unsigned* list = (is_upload ? rows.to : rows.from).list;
    if (list != nullptr) {
      list =
          place(std::span(list, rows.count), rows.count > 1024 ? Table::uploaded : Table::pinned);
    }
    stage_rows(rows, list, is_upload);
  }
  for (std::size_t i = 0; i < unpacking_.size(); ++i) {
    must(cudaEventSynchronize(events_[i]));
    unpacking_[i]();
  }
}

}  // namespace copyplan::bench

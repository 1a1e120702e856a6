#include "cuda/fuser.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/fail.hpp"
#include "cuda/kernels/claim.hpp"
#include "cuda/tiling.hpp"
#include "pieces.hpp"

namespace copyplan::cuda {
namespace {

constexpr Index kMostUnits = Index{1} << 30;

Index lowest_bit(Index bits) { return bits & (0 - bits); }

// The largest power of two, up to 4,096, that divides the address of every item's first run.
Index item_alignment(const Transfer& transfer, std::span<const Ends> tensors) {
  Index bits = 4096;
  for (const Ends& ends : tensors) {
    bits |= (ends.from + transfer.from_offset) | (ends.to + transfer.to_offset);
  }
  if (transfer.indexing) {
    bits |= static_cast<Index>(transfer.indexing->from.stride | transfer.indexing->to.stride);
  }
  return lowest_bit(bits);
}

// The same for both ends of every run.
Index run_alignment(const Strided& shape, Index of_items) {
  Index bits = of_items | shape.width();
  for (const Axis& axis : shape.axes()) bits |= static_cast<Index>(axis.from | axis.to);
  return lowest_bit(bits);
}

Index bytes_per_index_on_host(const Indices& indices) {
  return indices.is_on_gpu() ? 0 : indices.index_bytes();
}

// Returns the list's bytes, if it is on the host.
std::span<const std::byte> describe(const Table& table, JobTable& described) {
  const Indices& indices = table.indices;
  described.stride = static_cast<std::uint64_t>(table.stride);
  if (!indices.exists()) return {};
  described.items = table.items;
  described.index_bytes = static_cast<std::uint8_t>(indices.index_bytes());
  described.is_checked = !indices.is_on_gpu();
  described.is_signed = indices.is_signed();
  described.wraps = table.wraps && indices.is_signed();
  if (!indices.is_on_gpu()) return {static_cast<const std::byte*>(indices.data), indices.bytes()};
  described.list = std::bit_cast<Address>(indices.data);
  return {};
}

}  // namespace

void Fuser::begin(Sink& sink, const Setting& setting) {
  sink_ = &sink;
  setting_ = setting;
  launch_.parameters.turns = 0;
  launch_.used_bytes = 0;
  launch_.pace = Pace::full;
  launch_.claimed_positions = 0;
}

void Fuser::flush() {
  if (launch_.used_bytes > 0) sink_->launch(launch_);
  begin(*sink_, setting_);
}

std::size_t Fuser::most_list_bytes(std::size_t tensors, std::size_t lists) const {
  constexpr std::size_t kLargestJob = sizeof(JobParts) + sizeof(Tile);
  if (!setting_.inline_only) return kMaxTableBytes;
  return (kLaunchBytes - kLargestJob - tensors * sizeof(Ends)) / lists;
}

void Fuser::add_job(JobParts& parts) {
  const bool is_too_long = parts.bytes() > kLaunchBytes;
  if (is_too_long) {
    const auto keep = [&](JobTable& table, std::span<const std::byte>& list) {
      if (!list.empty()) table.list = sink_->keep_table(std::exchange(list, {}), parts.turns());
    };
    keep(parts.selection->from, parts.from_list);
    keep(parts.selection->to, parts.to_list);
  }
  const std::size_t bytes = parts.bytes();
  if (launch_.used_bytes + bytes > kLaunchBytes || launch_.parameters.turns >= kMostUnits) flush();
  launch_.parameters.turns += parts.turns();
  parts.write(&launch_.parameters.jobs[launch_.used_bytes], launch_.parameters.turns);
  launch_.used_bytes += bytes;
  launch_.pace = std::max(launch_.pace, parts.pace);
  if (is_too_long) flush();  // The GPU works on it while the next table is made.
}

void Fuser::select(JobParts& parts, const Indexing& indexing, std::span<const Ends> tensors) const {
  Selection& selection = parts.select(indexing.count, tensors);
  parts.from_list = describe(indexing.from, selection.from);
  parts.to_list = describe(indexing.to, selection.to);
  selection.fault = setting_.fault;
  selection.ticket = setting_.ticket;
}

void Fuser::add_piece(const Transfer& piece, std::span<const Ends> tensors, bool in_tiles,
                      Repeats repeats) {
  const Index alignment = item_alignment(piece, tensors);
  const std::optional<Tiling> tiling = in_tiles ? Tiling::of(piece.shape, alignment) : std::nullopt;
  const Ends offsets{piece.from_offset, piece.to_offset};
  JobParts parts = tiling ? tiling->job(offsets)
                          : copy_job(piece.shape, offsets, run_alignment(piece.shape, alignment));
  if (piece.indexing) {
    select(parts, *piece.indexing, tensors);
  } else {
    parts.select(1, tensors);
    if (tensors.size() == 1) parts.selection.reset();
  }
  if (!tiling && repeats == Repeats::ignored) return add_job(parts);

  // The other kernels take one job each.
  flush();
  if (tiling) {
    launch_.element_bytes = tiling->element_bytes;
    launch_.is_packed = tiling->is_packed;
  }
  if (const Index positions = piece.items(); repeats == Repeats::claimed && positions > 1) {
    Selection& selection = *parts.selection;
    selection.claim_bits = static_cast<std::uint8_t>(std::bit_width(2 * positions - 1));
    const Index table_bytes = sizeof(std::uint64_t) << selection.claim_bits;
    selection.claims = sink_->zeroed(table_bytes + positions);
    selection.lost = selection.claims + table_bytes;
    launch_.claimed_positions = static_cast<std::uint32_t>(positions);
  }
  add_job(parts);
  flush();
}

void Fuser::add_pieces(const Transfer& transfer, std::span<const Ends> tensors, bool in_tiles,
                       Repeats repeats) {
  const Index word = run_alignment(transfer.shape, item_alignment(transfer, tensors));
  const Index most_bytes =
      std::bit_floor(kMostUnits / tensors.size()) * std::min<Index>(word, sizeof(Wide));
  detail::Cut cut = detail::slab_of(transfer, most_bytes);
  if (const std::optional<Indexing>& indexing = transfer.indexing) {
    const Index index_bytes = std::max(bytes_per_index_on_host(indexing->from.indices),
                                       bytes_per_index_on_host(indexing->to.indices));
    if (index_bytes > 0) {
      cut.items = std::min(cut.items, most_list_bytes(tensors.size(), 2) / index_bytes);
    }
    if (repeats == Repeats::claimed) cut.items = std::min(cut.items, Index{1} << kPositionBits);
  }
  const detail::Pieces pieces(transfer, cut);
  for (Index i = 0; i < pieces.size(); ++i) add_piece(pieces[i], tensors, in_tiles, repeats);
}

void Fuser::add_distinct(const Transfer& transfer, std::span<const Ends> tensors) {
  add_pieces(transfer, tensors, false, Repeats::ignored);
}

void Fuser::add(const Transfer& transfer, std::span<const Ends> tensors, bool in_tiles) {
  const std::optional<Indexing>& indexing = transfer.indexing;
  if (!indexing || !indexing->to.indices.exists()) {
    return add_pieces(transfer, tensors, in_tiles, Repeats::ignored);
  }
  const bool can_claim = indexing->to.items <= kMostClaimedItems;
  if (indexing->has_gpu_list() && !can_claim) {
    detail::fail(ErrorCode::too_large, "indices on a GPU select among fewer than 2^44 items");
  }
  const bool suits_host = indexing->count <= setting_.most_positions_on_host;
  if (indexing->has_gpu_list() || (can_claim && !suits_host)) {
    return add_pieces(transfer, tensors, in_tiles, Repeats::claimed);
  }
  // Repeats are rare, so the CPU looks for them while the GPU copies. If there are any, the winners
  // are copied once more, over whatever mixture they made.
  add_pieces(transfer, tensors, in_tiles, Repeats::ignored);
  flush();
  if (!resolver_.has_repeats(*indexing)) return;
  resolver_.clear();
  Transfer winners = transfer;
  winners.indexing = resolver_.winners(*indexing);
  add_pieces(winners, tensors, in_tiles, Repeats::ignored);
}

// A fill is a copy of words from a pattern, which is repeated to a whole number of them.
void Fuser::add_fill(const Fill& fill, Address base) {
  Strided shape(fill.shape.width());
  for (const Axis& axis : fill.shape.axes()) shape.repeat({axis.count, 0, axis.to});
  const Transfer whole = facing({{}, {}, 0, base + fill.offset, shape}, detail::Side::destination);
  Index word = run_alignment(whole.shape, lowest_bit(whole.to_offset | sizeof(Wide)));
  while (std::lcm(fill.pattern.size(), word) > Fill::kMaxPattern) word /= 2;
  const Index period = std::lcm(fill.pattern.size(), word);
  std::array<std::byte, Fill::kMaxPattern> pattern;
  for (Index i = 0; i < period; ++i) pattern[i] = fill.pattern[i % fill.pattern.size()];

  const detail::Pieces pieces(whole, detail::slab_of(whole, kMostUnits / period * period));
  for (Index i = 0; i < pieces.size(); ++i) {
    const Transfer piece = pieces[i];
    JobParts parts(Job::Kind::words, {0, piece.to_offset}, period / word);
    parts.job.shift = static_cast<std::uint8_t>(std::countr_zero(word));
    parts.add_axis({piece.shape.width() / period, 0, static_cast<Stride>(period)});
    for (const Axis& axis : piece.shape.axes()) parts.add_axis(axis);
    parts.pattern = std::span(pattern).first(period);
    add_job(parts);
  }
}

}  // namespace copyplan::cuda

#include "routes.hpp"

#include <algorithm>

#include "pieces.hpp"

namespace copyplan::mpi {

Routes::Routes(std::span<const Parcel> parcels, int rank, const MpiOptions& options,
               bool stages_own_copies)
    : options_(options) {
  for (std::uint32_t index = 0; index < parcels.size(); ++index) {
    const Parcel& parcel = parcels[index];
    if (!parcel.direct.empty()) {
      const Side side = parcel.to == rank ? Side::destination : Side::source;
      pieces.push_back({index, Piece::Way::direct, side, parcel.direct});
    }
    if (parcel.transfers.empty()) continue;
    if (parcel.from == parcel.to && !stages_own_copies) {
      pieces.push_back({index, Piece::Way::local, Side::destination, parcel.transfers});
      continue;
    }
    if (parcel.from == rank) add_messages(index, parcel.transfers, Side::source);
    if (parcel.to == rank) add_messages(index, parcel.transfers, Side::destination);
  }
}

// Half of the staging memory is for each direction. A longer message goes in pieces of which two
// fit there, so that one is packed while the other travels.
void Routes::add_messages(std::uint32_t parcel, std::span<const Transfer> transfers, Side side) {
  std::uint64_t total = 0;
  for (const Transfer& transfer : transfers) total += transfer.bytes();
  const std::uint64_t longest = std::min(options_.staging_bytes / 2, kMaxMessageBytes);
  const std::uint64_t limit = total <= longest ? total : longest / 2;
  std::vector<Transfer> parts;
  for (const Transfer& transfer : transfers) cut(transfer, limit, parts);

  for (auto part = parts.begin(); part != parts.end();) {
    Piece message{parcel, Piece::Way::staged, side};
    for (; part != parts.end() && message.bytes + part->bytes() <= limit; ++part) {
      message.transfers.push_back(message_end(*part, side, message.bytes));
      message.bytes += part->bytes();
    }
    if (goes_in_place(message)) message.way = Piece::Way::in_place;
    pieces.push_back(std::move(message));
  }
}

// Appends parts of at most `limit` bytes.
void Routes::cut(const Transfer& transfer, std::uint64_t limit, std::vector<Transfer>& parts) {
  if (transfer.bytes() <= limit) return parts.push_back(transfer);
  if (transfer.is_list()) return cut_list(transfer, limit, parts);
  const detail::Pieces slabs(transfer, detail::slab_of(transfer, limit));
  for (Index i = 0; i < slabs.size(); ++i) parts.push_back(slabs[i]);
}

void Routes::cut_list(const Transfer& transfer, std::uint64_t limit, std::vector<Transfer>& parts) {
  std::vector<Block> list;
  std::uint64_t room = limit;
  const auto close_part = [&] {
    parts.emplace_back(transfer.from, transfer.to, lists_.emplace_back(std::exchange(list, {})));
    room = limit;
  };
  for (Block rest : transfer.blocks) {
    while (rest.bytes > 0) {
      const std::uint64_t bytes = std::min(rest.bytes, room);
      list.push_back({rest.from, rest.to, bytes});
      rest = {rest.from + bytes, rest.to + bytes, rest.bytes - bytes};
      room -= bytes;
      if (room == 0) close_part();
    }
  }
  if (!list.empty()) close_part();
}

// Replaces the other end of a transfer by dense bytes. What is contiguous at this end becomes one
// run.
Transfer Routes::message_end(const Transfer& transfer, Side side, std::uint64_t offset) {
  const bool sends = side == Side::source;
  if (!transfer.is_list()) {
    const detail::Legs legs(transfer, {}, offset);
    return sends ? legs.first : legs.second;
  }
  const auto here = sends ? &Block::from : &Block::to;
  const auto there = sends ? &Block::to : &Block::from;
  std::vector<Block>& list = lists_.emplace_back();
  list.reserve(transfer.blocks.size());
  for (Block block : transfer.blocks) {
    block.*there = offset;
    offset += block.bytes;
    if (!list.empty() && list.back().*here + list.back().bytes == block.*here) {
      list.back().bytes += block.bytes;
    } else {
      list.push_back(block);
    }
  }
  return {transfer.from, transfer.to, list};
}

// MPI moves long runs of host memory in a pipeline, where packing would add a pass at each end.
bool Routes::goes_in_place(const Piece& message) const {
  constexpr std::uint64_t kLongRun = 256;
  std::uint64_t runs = 0;
  for (const Transfer& end : message.transfers) {
    if ((message.side == Side::source ? end.from.memory : end.to.memory).is_gpu) {
      return options_.device_aware && is_contiguous(message.transfers);
    }
    runs += end.is_list() ? end.blocks.size() : end.shape.runs();
  }
  return runs == 1 || message.bytes >= runs * kLongRun;
}

}  // namespace copyplan::mpi

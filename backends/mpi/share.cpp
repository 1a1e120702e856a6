#include "share.hpp"

#include <climits>

#include "common/fail.hpp"

namespace copyplan::mpi {
namespace {

// The staging memory that a message takes, so that the next one starts aligned.
std::uint64_t footprint(const Message& message) { return (message.extent.width + 255) / 256 * 256; }

// Every rank binds the whole schedule, so that all find the same waves. A stand-in's memory has
// its replica's id for a number, and that of another rank's replica has an address nobody follows.
std::vector<Placement> stand_ins(std::span<const MpiPlacement> placements, int rank, int ranks) {
  static std::byte elsewhere;
  std::vector<Placement> list;
  for (ReplicaId id = 0; id < placements.size(); ++id) {
    const auto& [owner, layout, storage] = placements[id];
    if (owner < 0 || owner >= ranks) {
      detail::invalid("replica ", id, " is on rank ", owner, ", but there are ", ranks, " ranks");
    }
    list.push_back({owner == rank ? Storage{host(id), storage.data, storage.bytes}
                                  : Storage{host(id), &elsewhere, layout.bytes()},
                    layout});
  }
  return list;
}

// Whether MPI does better with this end of a transfer as it lies than with a packed copy. It moves
// long rows of host memory in a pipeline, where packing would add a pass at each end.
bool goes_in_place(const Transfer& end, Memory memory, bool device_aware) {
  constexpr Index kLongRow = 1024;
  const std::optional<Pitched> rows = end.shape.pitched();
  if (end.blocks.size() > 1 || !rows) return false;
  const Extent& extent = rows->extent;
  if (extent.dims() == 1) return device_aware || !memory.is_gpu;
  return !memory.is_gpu && extent.width >= kLongRow && extent.bytes() <= INT_MAX;
}

}  // namespace

std::uint64_t fingerprint(const Schedule& schedule, std::span<const MpiPlacement> placements) {
  std::uint64_t digest = 1;
  const auto add = [&](auto... words) {
    for (const std::uint64_t word : {static_cast<std::uint64_t>(words)...}) {
      digest = (digest ^ digest >> 32 ^ word) * 0x9e3779b97f4a7c15;
    }
  };
  const auto add_box = [&](const Box& box) {
    for (std::size_t axis = 0; axis < box.rank(); ++axis) add(box[axis].begin, box[axis].end);
  };
  add(schedule.size(), placements.size());
  for (std::size_t i = 0; i < schedule.size(); ++i) {
    const Copy& copy = schedule[i];
    add(copy.from, copy.to, copy.from_offset, copy.to_offset, copy.bytes, copy.dims, copy.round);
    add_box(copy.range);
    add(schedule.after(i).size());
    for (const std::uint32_t earlier : schedule.after(i)) add(earlier);
  }
  for (const auto& [rank, layout, storage] : placements) {
    add(rank, layout.stride(0), layout.stride(1), layout.stride(2));
    add_box(layout.window());
  }
  return digest;
}

Share::Share(const Schedule& schedule, std::span<const MpiPlacement> placements, int rank,
             int ranks, bool device_aware)
    : device_aware_(device_aware) {
  bound_.add(schedule, stand_ins(placements, rank, ranks));
  for (std::size_t index = 0; index < bound_.waves(); ++index) {
    std::map<int, std::vector<Transfer>> outgoing;
    std::map<int, std::vector<Transfer>> incoming;
    std::vector<Transfer> local;
    for (Transfer transfer : bound_.wave(index)) {
      const MpiPlacement& from = placements[transfer.from.memory.number];
      const MpiPlacement& to = placements[transfer.to.memory.number];
      if (from.rank != rank && to.rank != rank) continue;
      transfer.from = from.storage;
      transfer.to = to.storage;
      (from.rank == to.rank ? local
       : from.rank == rank  ? outgoing[to.rank]
                            : incoming[from.rank])
          .push_back(transfer);
    }
    if (outgoing.empty() && incoming.empty() && local.empty()) continue;
    wave_bytes_ = 0;
    waves_.push_back(
        {lay_out(outgoing, Side::sender), lay_out(incoming, Side::receiver), std::move(local)});
    staging_bytes_ = std::max(staging_bytes_, wave_bytes_);
  }
}

// A staged message has no address until `stage_in`.
Share::Traffic Share::lay_out(const std::map<int, std::vector<Transfer>>& by_peer, Side side) {
  const bool sends = side == Side::sender;
  Traffic traffic;
  for (const auto& [peer, transfers] : by_peer) {
    Message& message = traffic.messages.emplace_back(Message{peer});
    for (const Transfer& transfer : transfers) {
      traffic.staged.push_back(staged_end(transfer, side, wave_bytes_ + message.extent.width));
      message.extent.width += transfer.bytes();
    }
    const Transfer& end = traffic.staged.back();
    if (transfers.size() == 1 &&
        goes_in_place(end, sends ? end.from.memory : end.to.memory, device_aware_)) {
      const Block first =
          end.is_list() ? end.blocks.front() : Block{end.from_offset, end.to_offset};
      message.data = sends ? const_cast<std::byte*>(end.source(first.from)) : end.target(first.to);
      const Pitched rows = *end.shape.pitched();
      if (!end.is_list()) message.extent = rows.extent;
      message.pitch = sends ? rows.from : rows.to;
      traffic.staged.pop_back();
    } else {
      wave_bytes_ += footprint(message);
    }
  }
  return traffic;
}

// Replaces the other rank's end of a transfer by dense bytes in the staging memory. What is
// contiguous at this end becomes one block.
Transfer Share::staged_end(const Transfer& transfer, Side side, std::uint64_t staged_at) {
  const bool sends = side == Side::sender;
  Transfer end = transfer;
  if (transfer.is_list()) {
    const auto here = sends ? &Block::from : &Block::to;
    const auto there = sends ? &Block::to : &Block::from;
    std::vector<Block>& list = lists_.emplace_back();
    list.reserve(transfer.blocks.size());
    for (Block block : transfer.blocks) {
      block.*there = staged_at;
      staged_at += block.bytes;
      if (!list.empty() && list.back().*here + list.back().bytes == block.*here) {
        list.back().bytes += block.bytes;
      } else {
        list.push_back(block);
      }
    }
    end.blocks = list;
  } else {
    (sends ? end.to_offset : end.from_offset) = staged_at;
    end.shape = Strided(transfer.shape.width());
    for (Axis axis : transfer.shape.axes()) {
      (sends ? axis.to : axis.from) = static_cast<Stride>(end.shape.bytes());
      end.shape.repeat(axis);
    }
    end.shape.reduce();
  }
  return end;
}

void Share::stage_in(const Storage& staging) {
  for (Wave& wave : waves_) {
    for (Transfer& pack : wave.out.staged) pack.to = staging;
    for (Transfer& unpack : wave.in.staged) unpack.from = staging;
    auto* next = static_cast<std::byte*>(staging.data);
    for (Traffic* traffic : {&wave.out, &wave.in}) {
      for (Message& message : traffic->messages) {
        if (message.data == nullptr) message.data = std::exchange(next, next + footprint(message));
      }
    }
  }
}

}  // namespace copyplan::mpi

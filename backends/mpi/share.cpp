#include "share.hpp"

#include <algorithm>

#include "common/fail.hpp"

namespace copyplan::mpi {
namespace {

// Past a few boxes the last one grows, which can only add waits.
void cover(std::vector<Box>& boxes, const Box& box) {
  constexpr std::size_t kMostBoxes = 16;
  if (boxes.size() < kMostBoxes) return boxes.push_back(box);
  boxes.back() = hull(boxes.back(), box);
}

bool meet(const auto& one, const auto& other) {
  for (const auto& [replica, boxes] : one) {
    const auto found = other.find(replica);
    if (found == other.end()) continue;
    for (const Box& box : boxes) {
      const auto meets = [&](const Box& another) { return overlaps(box, another); };
      if (std::ranges::any_of(found->second, meets)) return true;
    }
  }
  return false;
}

}  // namespace

void Digest::add(std::span<const Range> ranges) {
  for (const Range range : ranges) {
    add(range.begin);
    add(range.end);
  }
}

void Digest::add(const MpiPlacement& placement) {
  const Layout& layout = placement.layout;
  add(static_cast<std::uint64_t>(placement.rank));
  add(layout.element_bytes());
  add(layout.window().axes());
  for (std::size_t axis = 0; axis < layout.window().rank(); ++axis) add(layout.stride(axis));
}

void Digest::add(const MpiArray& array) {
  const auto& [schedule, placements] = array;
  add(schedule.size());
  for (const CopyGroup& group : schedule.groups()) {
    add(std::uint64_t{group.from} << 32 | group.to);
    add(std::uint64_t{group.round} << 32 | group.boxes.size());
  }
  const BoxSpan boxes = schedule.boxes();
  add(std::span(boxes.axes(0), boxes.size() * boxes.rank()));
  for (std::size_t index = 0; !schedule.is_flat() && index < schedule.size(); ++index) {
    add(schedule.after(index).size());
    for (const std::uint32_t earlier : schedule.after(index)) add(earlier);
  }
  add(placements.size());
  for (const MpiPlacement& placement : placements) add(placement);
}

void check_rank(ReplicaId id, const MpiPlacement& placement, int ranks) {
  if (placement.rank >= 0 && placement.rank < ranks) return;
  detail::invalid("replica ", id, " is on rank ", placement.rank, ", but there are ", ranks,
                  " ranks");
}

Share::Share(std::span<const MpiArray> arrays, int rank, int ranks) : rank_(rank), ranks_(ranks) {
  for (const MpiArray& array : arrays) {
    bind(array);
    has_rounds |= array.schedule.rounds() > 1;
  }
  gather_parcels();
  order_parcels();
}

// Each rank sends first to the next rank, so that they do not all begin with the same one. Its
// copies to itself, which nobody waits for, come last.
Share::Key Share::key_of(std::uint32_t wave, int from, int to) const {
  return {wave, (to - from - 1 + ranks_) % ranks_, from};
}

// Every rank binds the whole schedule, so that all find the same waves. It binds to stand-ins,
// whose memories are numbered by their places in `replicas_`.
void Share::bind(const MpiArray& array) {
  static std::byte elsewhere;
  std::vector<Placement> stand_ins;
  stand_ins.reserve(array.placements.size());
  for (ReplicaId id = 0; const MpiPlacement& placement : array.placements) {
    check_rank(id++, placement, ranks_);
    const auto& [owner, layout, storage] = placement;
    const Memory memory = host(static_cast<std::uint32_t>(replicas_.size()));
    stand_ins.push_back({owner == rank_ ? Storage{memory, storage.data, storage.bytes}
                                        : Storage{memory, &elsewhere, layout.bytes()},
                         layout});
    replicas_.push_back(&placement);
  }
  bound_.add(array.schedule, stand_ins);
  if (!array.schedule.is_flat()) note_touches(array);
}

// A schedule's waits can lead through other ranks. What they protect on this one shows in the
// elements that its parcels touch.
void Share::note_touches(const MpiArray& array) {
  const auto first = static_cast<std::uint32_t>(replicas_.size() - array.placements.size());
  for (const CopyGroup& group : array.schedule.groups()) {
    const int from = array.placements[group.from].rank;
    const int to = array.placements[group.to].rank;
    if (from != rank_ && to != rank_) continue;
    for (std::size_t index = group.first; const Box& box : group.boxes) {
      Touched& touched = touched_[key_of(bound_.wave_of(index++), from, to)];
      if (from == rank_) cover(touched.read[first + group.from], box);
      if (to == rank_) cover(touched.written[first + group.to], box);
    }
  }
}

void Share::gather_parcels() {
  std::map<Key, Parcel> ordered;
  for (std::uint32_t wave = 0; wave < bound_.waves(); ++wave) {
    for (const Transfer& transfer : bound_.wave(wave)) {
      const MpiPlacement& from = *replicas_[transfer.from.memory.number];
      const MpiPlacement& to = *replicas_[transfer.to.memory.number];
      if ((from.rank != rank_ && to.rank != rank_) || transfer.bytes() == 0) continue;
      const auto entry =
          ordered.try_emplace(key_of(wave, from.rank, to.rank), Parcel{wave, from.rank, to.rank});
      Transfer& placed = entry.first->second.transfers.emplace_back(transfer);
      if (from.rank == rank_) placed.from = from.storage;
      if (to.rank == rank_) placed.to = to.storage;
    }
  }
  for (auto& [key, parcel] : ordered) parcels.push_back(std::move(parcel));
}

void Share::order_parcels() {
  if (touched_.empty()) return;
  std::vector<const Touched*> touches;
  for (Parcel& parcel : parcels) {
    const Touched& own = touched_[key_of(parcel.wave, parcel.from, parcel.to)];
    for (std::uint32_t earlier = 0; parcels[earlier].wave < parcel.wave; ++earlier) {
      const auto& [read, written] = *touches[earlier];
      if (meet(own.read, written) || meet(own.written, read) || meet(own.written, written)) {
        parcel.after.push_back(earlier);
      }
    }
    touches.push_back(&own);
  }
}

}  // namespace copyplan::mpi

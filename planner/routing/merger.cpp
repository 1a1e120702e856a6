#include "routing/merger.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "cells/boxes.hpp"

namespace copyplan::detail {
namespace {

constexpr std::uint32_t kLevelsPerAxis = 32;
constexpr std::uint32_t kTopLevel = kLevelsPerAxis * kMaxRank;

}  // namespace

// A sender's place is the first corner of all that it sends, counted in senders along each axis.
void Merger::place_senders() {
  members_.assign(network_.members(), {});
  places_.assign(members_.size() * rank_, kByteLimit);
  for (const Move& move : direct_) {
    const std::uint32_t sender = network_.member(move.from);
    members_[sender].sends = true;
    for (std::size_t axis = 0; axis < rank_; ++axis) {
      Index& place = places_[sender * rank_ + axis];
      place = std::min(place, move.box[axis].begin);
    }
  }
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    coordinates_.clear();
    for (std::size_t i = axis; i < places_.size(); i += rank_) coordinates_.push_back(places_[i]);
    std::ranges::sort(coordinates_);
    coordinates_.erase(std::ranges::unique(coordinates_).begin(), coordinates_.end());
    for (std::size_t i = axis; i < places_.size(); i += rank_) {
      const auto found = std::ranges::lower_bound(coordinates_, places_[i]);
      places_[i] = static_cast<Index>(found - coordinates_.begin());
    }
  }
}

std::uint32_t Merger::level_of(const Move& move) const {
  const std::uint32_t from = network_.member(move.from);
  const std::uint32_t to = network_.member(move.to);
  if (!members_[to].sends) return kTopLevel;
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    const Index differing = places_[from * rank_ + axis] ^ places_[to * rank_ + axis];
    if (differing == 0) continue;
    const std::size_t below = (rank_ - 1 - axis) * kLevelsPerAxis;
    return static_cast<std::uint32_t>(below + static_cast<std::size_t>(std::bit_width(differing)));
  }
  return 0;
}

std::span<const Merger::Arrival> Merger::arrivals_of(const Batch& batch) const {
  return std::span(arrivals_).subspan(batch.first, batch.size);
}

// Their turns go by level, and within a level those with the same bounds follow each other.
void Merger::form_batches() {
  constexpr int kDigestBits = 24;
  by_reader_.fill(members_.size(), direct_.size(),
                  [&](std::uint32_t i) { return network_.member(direct_[i].to); });
  arrivals_.clear();
  batches_.clear();
  turns_.clear();
  for (std::uint32_t member = 0; member < members_.size(); ++member) {
    std::uint32_t next = next_number(arrivals_);
    members_[member].first_arrival = next;
    for (const std::uint32_t i : by_reader_[member]) arrivals_.push_back({level_of(direct_[i]), i});
    std::ranges::sort(std::span(arrivals_).subspan(next));
    while (next < arrivals_.size()) {
      const auto [level, move] = arrivals_[next];
      Batch& batch = batches_.emplace_back(direct_[move].box, direct_[move].to, next, 0U, false);
      Index elements = 0;
      for (; next < arrivals_.size() && arrivals_[next].level == level; ++next) {
        const Box& box = direct_[arrivals_[next].move].box;
        for (std::size_t axis = 0; axis < rank_; ++axis) {
          batch.bounds[axis] = hull(batch.bounds[axis], box[axis]);
        }
        elements += box.size();
      }
      batch.size = next - batch.first;
      batch.is_full = elements == batch.bounds.size();
      const std::uint64_t digest = digest_of(batch.bounds) >> (64 - kDigestBits);
      turns_.push_back({std::uint64_t{level} << kDigestBits | digest, next_number(batches_) - 1});
    }
  }
  const auto key = [](const Turn& turn) { return std::pair(turn.order, turn.batch); };
  std::ranges::sort(turns_, {}, key);
}

// Whether a replica that holds so many elements of a box gets the rest by the copies so far.
bool Merger::will_have(ReplicaId id, const Box& box, Index held) {
  constexpr std::uint32_t kFewArrivals = 32;
  const Member& member = members_[network_.member(id)];
  if (held == box.size()) return true;
  if (member.arrived == 0 || !covers(network_.state().slots[id].layout.window(), box)) return false;
  const std::uint32_t stop = member.first_arrival + member.arrived;
  const auto count = [&](std::uint32_t arrival) {
    if (arrival < stop) held += shared_size(direct_[arrivals_[arrival].move].box, box);
  };
  if (member.arrived <= kFewArrivals) {
    for (std::uint32_t arrival = member.first_arrival; arrival < stop; ++arrival) count(arrival);
    return held == box.size();
  }
  if (!std::exchange(is_indexed_, true)) {
    const auto move = [&](std::uint32_t i) { return &direct_[arrivals_[i].move]; };
    arrival_index_.fill(
        members_.size(), arrivals_.size(),
        [&](std::uint32_t i) { return network_.member(move(i)->to); },
        [&](std::uint32_t i) { return &move(i)->box; });
  }
  arrival_index_.for_each_overlapping(network_.member(id), box, count);
  return held == box.size();
}

// Queues those of the batch's senders that have all of it. A run of batches asks each only once.
void Merger::queue_carriers(const Batch& batch, std::uint32_t run) {
  for (const Arrival& arrival : arrivals_of(batch)) {
    const Move& move = direct_[arrival.move];
    members_[network_.member(move.from)].given += move.box.size();
  }
  for (const Arrival& arrival : arrivals_of(batch)) {
    const ReplicaId id = direct_[arrival.move].from;
    Member& sender = members_[network_.member(id)];
    const Index given = std::exchange(sender.given, 0);
    if (std::exchange(sender.queued_in, run) != run && will_have(id, batch.bounds, given)) {
      carriers_.push_back({id, 0});
    }
  }
}

Cost Merger::end_of(const Carrier& from, ReplicaId to, const Box& box) const {
  const Cost sent = clocks_[network_.port(from.id)].sent;
  const Cost received = clocks_[network_.port(to)].received;
  const Cost cost = network_.price(from.id, to).of(network_.bytes(box));
  return std::min(std::max({from.ready, sent, received}) + cost, kNever);
}

void Merger::add(const Move& move, Cost end) {
  clocks_[network_.port(move.from)].sent = end;
  clocks_[network_.port(move.to)].received = end;
  out_->push_back(move);
}

// Takes a full batch as one copy, from the carrier near the front of the queue that ends first.
bool Merger::take_whole(const Batch& batch) {
  constexpr std::size_t kLookAhead = 8;
  const std::span front = std::span(carriers_).subspan(first_carrier_);
  Carrier* best = nullptr;
  Cost best_end = kNever;
  for (Carrier& carrier : front.first(std::min(front.size(), kLookAhead))) {
    const Cost end = end_of(carrier, batch.to, batch.bounds);
    if (end >= best_end) continue;
    best = &carrier;
    best_end = end;
  }
  if (best == nullptr) return false;

  const Move& first = direct_[arrivals_[batch.first].move];
  if (batch.size == 1) {
    if (best_end > end_of({first.from, 0}, batch.to, batch.bounds)) return false;
  } else {
    Cost saved = -network_.price(best->id, batch.to).of(network_.bytes(batch.bounds));
    for (const Arrival& arrival : arrivals_of(batch)) {
      saved += cost_of(network_.state(), direct_[arrival.move]);
      if (saved >= 0) break;
    }
    if (saved < 0) return false;
  }
  passes_on_ |= batch.size > 1 || best->id != first.from;
  add({batch.bounds, best->id, batch.to}, best_end);
  // The carrier goes to the back of the queue.
  const Carrier chosen = *best;
  std::shift_right(front.data(), best + 1, 1);
  ++first_carrier_;
  carriers_.push_back(chosen);
  return true;
}

// Whether the source of one of two adjoining copies can bring the other along, at no more cost.
bool Merger::absorb(Move& a, const Move& b) {
  const auto can_bring = [&](const Move& own, const Move& other) {
    return will_have(own.from, other.box, 0) &&
           network_.price(own.from, own.to).moving(network_.bytes(other.box)) <=
               cost_of(network_.state(), other);
  };
  if (a.from == b.from) return true;
  if (!can_bring(a, b)) {
    if (!can_bring(b, a)) return false;
    a.from = b.from;
  }
  is_ragged_ = true;
  passes_on_ = true;
  return true;
}

void Merger::join_parts(std::size_t axis) {
  const auto compare_across = [&](const Move& a, const Move& b) {
    for (std::size_t other = 0; other < rank_; ++other) {
      if (other != axis && a.box[other] != b.box[other]) return a.box[other] <=> b.box[other];
    }
    return std::strong_ordering::equal;
  };
  const auto precedes = [&](const Move& a, const Move& b) {
    const std::strong_ordering across = compare_across(a, b);
    return std::is_eq(across) ? a.box[axis].begin < b.box[axis].begin : std::is_lt(across);
  };
  if (!std::ranges::is_sorted(parts_, precedes)) std::ranges::sort(parts_, precedes);
  std::size_t kept = 0;
  for (const Move& next : std::span(parts_).subspan(1)) {
    Move& last = parts_[kept];
    const bool adjoins = last.box[axis].end == next.box[axis].begin &&
                         same_across(&last.box[0], &next.box[0], rank_, axis);
    if (adjoins && absorb(last, next)) {
      last.box[axis].end = next.box[axis].end;
    } else {
      parts_[++kept] = next;
    }
  }
  parts_.resize(kept + 1);
}

void Merger::take_in_parts(const Batch& batch) {
  parts_.clear();
  bool any_has_gained = false;
  for (const Arrival& arrival : arrivals_of(batch)) {
    parts_.push_back(direct_[arrival.move]);
    any_has_gained |= members_[network_.member(parts_.back().from)].arrived > 0;
  }
  for (std::size_t axis = rank_; any_has_gained && parts_.size() > 1 && axis-- > 0;) {
    join_parts(axis);
  }
  for (const Move& part : parts_) add(part, end_of({part.from, 0}, part.to, part.box));
}

bool Merger::merge(std::span<const Move> direct, std::vector<Move>& out) {
  direct_ = direct;
  out_ = &out;
  rank_ = network_.state().shape.rank();
  passes_on_ = false;
  is_ragged_ = false;
  is_indexed_ = false;
  out.clear();
  clocks_.assign(network_.ports(), {});
  place_senders();
  form_batches();

  const Batch* previous = nullptr;
  std::uint32_t run = 0;
  for (const Turn& turn : turns_) {
    const Batch& batch = batches_[turn.batch];
    if (previous == nullptr || previous->bounds != batch.bounds) {
      ++run;
      carriers_.clear();
      first_carrier_ = 0;
    }
    previous = &batch;
    if (batch.is_full) queue_carriers(batch, run);
    if (!batch.is_full || !take_whole(batch)) take_in_parts(batch);
    members_[network_.member(batch.to)].arrived += batch.size;
    if (batch.is_full) carriers_.push_back({batch.to, clocks_[network_.port(batch.to)].received});
  }
  return passes_on_;
}

}  // namespace copyplan::detail

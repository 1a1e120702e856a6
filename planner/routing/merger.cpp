#include "routing/merger.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "cells/boxes.hpp"

namespace copyplan::detail {
namespace {

constexpr std::uint32_t kLevelsPerAxis = std::bit_width(kMaxReplicas);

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
  if (!members_[to].sends) return kLevelsPerAxis * static_cast<std::uint32_t>(rank_) + 1;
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

std::pair<Index, Index> Merger::ends_of(const Box& box) const {
  const Box& whole = network_.state().shape.whole();
  std::pair<Index, Index> ends;
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    ends.first = ends.first * whole[axis].end + box[axis].begin;
    ends.second = ends.second * whole[axis].end + box[axis].end - 1;
  }
  return ends;
}

void Merger::form_batches() {
  by_reader_.fill(members_.size(), direct_.size(),
                  [&](std::uint32_t i) { return network_.member(direct_[i].to); });
  arrivals_.clear();
  batches_.clear();
  std::uint32_t levels = 0;
  for (std::uint32_t member = 0; member < members_.size(); ++member) {
    const std::uint32_t first = next_number(arrivals_);
    members_[member].first_arrival = first;
    for (const std::uint32_t i : by_reader_[member]) arrivals_.push_back({level_of(direct_[i]), i});
    std::ranges::sort(std::span(arrivals_).subspan(first));
    for (std::uint32_t i = first; i < arrivals_.size(); ++i) {
      const auto [level, move] = arrivals_[i];
      const std::pair ends = ends_of(direct_[move].box);
      if (i == first || level != batches_.back().level) batches_.push_back({level, i, 0, ends});
      Batch& batch = batches_.back();
      ++batch.size;
      batch.ends = {std::min(batch.ends.first, ends.first),
                    std::max(batch.ends.second, ends.second)};
      levels = std::max(levels, level + 1);
    }
  }
  // Within a level the turns go through the array, so batches of one box follow each other.
  turns_.fill(levels, batches_.size(), [&](std::uint32_t i) { return batches_[i].level; });
  for (std::uint32_t level = 0; level < levels; ++level) {
    if (turns_[level].size() < 2) continue;
    std::ranges::sort(turns_[level], [&](std::uint32_t a, std::uint32_t b) {
      return std::tie(batches_[a].ends, a) < std::tie(batches_[b].ends, b);
    });
  }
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

// Finds the bounds of a batch, and returns whether its copies fill them.
bool Merger::open(const Batch& batch) {
  Box bounds = direct_[arrivals_[batch.first].move].box;
  Index elements = 0;
  for (const Arrival& arrival : arrivals_of(batch)) {
    const Box& box = direct_[arrival.move].box;
    for (std::size_t axis = 0; axis < rank_; ++axis) bounds[axis] = hull(bounds[axis], box[axis]);
    elements += box.size();
  }
  if (run_ == 0 || first_difference(&bounds[0], &bounds_[0], rank_) < rank_) {
    bounds_ = bounds;
    ++run_;
    carriers_.clear();
    first_carrier_ = 0;
  }
  return elements == bounds.size();
}

// Queues those of the batch's senders that have all of it. A run of batches asks each only once.
// Where one is enough, it is most likely the one that gives the most.
void Merger::queue_carriers(const Batch& batch, bool wants_one) {
  const auto sender_of = [&](const Arrival& arrival) -> Member& {
    return members_[network_.member(direct_[arrival.move].from)];
  };
  const auto ask = [&](const Arrival& arrival) {
    Member& sender = sender_of(arrival);
    const ReplicaId id = direct_[arrival.move].from;
    if (std::exchange(sender.queued_in, run_) != run_ && will_have(id, bounds_, sender.given)) {
      carriers_.push_back({id, 0});
    }
  };
  const std::span arrivals = arrivals_of(batch);
  for (const Arrival& arrival : arrivals)
    sender_of(arrival).given += direct_[arrival.move].box.size();
  if (wants_one) {
    ask(std::ranges::max(arrivals, {}, [&](const Arrival& own) { return sender_of(own).given; }));
  }
  if (!wants_one || carriers_.empty()) std::ranges::for_each(arrivals, ask);
  for (const Arrival& arrival : arrivals) sender_of(arrival).given = 0;
}

Cost Merger::end_of(const Carrier& from, ReplicaId to, const Box& box) const {
  const Cost sent = clocks_[network_.port(from.id)].sent;
  const Cost received = clocks_[network_.port(to)].received;
  const Cost cost = network_.price(from.id, to).of(network_.bytes(box));
  if (cost >= kNever) return kNever;
  return std::min(std::max({from.ready, sent, received}) + cost, kNever / 2);
}

void Merger::add(const Move& move, Cost end) {
  clocks_[network_.port(move.from)].sent = end;
  clocks_[network_.port(move.to)].received = end;
  out_->push_back(move);
}

void Merger::add_as_it_is(const Move& move) {
  add(move, end_of({move.from, 0}, move.to, move.box));
}

// Takes a full batch as one copy, from the carrier near the front of the queue that ends first.
bool Merger::take_whole(const Batch& batch) {
  constexpr std::size_t kLookAhead = 8;
  const Move& first = direct_[arrivals_[batch.first].move];
  const std::span front = std::span(carriers_).subspan(first_carrier_);
  Carrier* best = nullptr;
  Cost best_end = kNever;
  for (Carrier& carrier : front.first(std::min(front.size(), kLookAhead))) {
    const Cost end = end_of(carrier, first.to, bounds_);
    if (end >= best_end) continue;
    best = &carrier;
    best_end = end;
  }
  if (best == nullptr) return false;

  if (batch.size == 1) {
    if (best_end > end_of({first.from, 0}, first.to, bounds_)) return false;
  } else {
    Cost saved = -network_.price(best->id, first.to).of(network_.bytes(bounds_));
    for (const Arrival& arrival : arrivals_of(batch)) {
      saved += cost_of(network_.state(), direct_[arrival.move]);
      if (saved >= 0) break;
    }
    if (saved < 0) return false;
  }
  passes_on_ |= batch.size > 1 || best->id != first.from;
  add({bounds_, best->id, first.to}, best_end);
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
  for (const Move& part : parts_) add_as_it_is(part);
}

// A batch is alone if those before and after it have other bounds.
void Merger::take(const Batch& batch, bool is_alone) {
  const Move& first = direct_[arrivals_[batch.first].move];
  if (is_alone && batch.size == 1) {
    add_as_it_is(first);
  } else if (open(batch)) {
    queue_carriers(batch, is_alone);
    if (!take_whole(batch)) take_in_parts(batch);
    carriers_.push_back({first.to, clocks_[network_.port(first.to)].received});
  } else {
    take_in_parts(batch);
  }
  members_[network_.member(first.to)].arrived += batch.size;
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
  const std::span turns = turns_.all();
  const auto are_alike = [&](std::uint32_t a, std::uint32_t b) {
    return batches_[a].ends == batches_[b].ends;
  };
  // Nothing can be merged or passed on if each copy is a batch, and no two batches are alike.
  const bool has_no_pair = std::ranges::adjacent_find(turns, are_alike) == turns.end();
  if (has_no_pair && batches_.size() == direct.size()) return false;

  run_ = 0;
  for (std::size_t i = 0; i < turns.size(); ++i) {
    const bool follows = i > 0 && are_alike(turns[i - 1], turns[i]);
    const bool leads = i + 1 < turns.size() && are_alike(turns[i], turns[i + 1]);
    take(batches_[turns[i]], !follows && !leads);
  }
  return passes_on_;
}

}  // namespace copyplan::detail

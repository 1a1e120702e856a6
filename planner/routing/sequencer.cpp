#include "routing/sequencer.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace copyplan::detail {

namespace {

// From the third attempt on, true of a share of the moves that differs each time.
bool is_put_back(std::uint32_t move, std::uint32_t attempt) {
  constexpr std::uint64_t kScatter = 0x9e3779b97f4a7c15;
  const std::uint64_t mixed = (std::uint64_t{attempt} << 32 | move) * kScatter;
  return attempt > 2 && (mixed ^ mixed >> 29) * kScatter >> 62 == 0;
}

}  // namespace

void Sequencer::weigh(Draft& draft) {
  clocks_.assign(network_.ports(), {});
  draft.legs.clear();
  make_room(draft.legs, draft.moves.size());
  draft.waits.clear();
  draft.bytes = 0;
  draft.cost = 0;
  for (const Move& move : draft.moves) {
    const Index bytes = network_.bytes(move.box);
    // This also keeps every sum of costs within its 128 bits.
    if (__builtin_add_overflow(draft.bytes, bytes, &draft.bytes)) {
      fail(ErrorCode::too_large, "the schedule would move 2^64 bytes or more");
    }
    const Price price = price_of(network_.state(), move.from, move.to);
    const Draft::Leg leg{price.of(bytes), price.per_byte, network_.port(move.from),
                         network_.port(move.to)};
    draft.legs.push_back(leg);
    draft.cost += leg.cost;
    clocks_[leg.sender].sent += leg.cost;
    clocks_[leg.receiver].received += leg.cost;
  }
  draft.sender = {};
  draft.receiver = {};
  for (std::uint32_t port = 0; port < clocks_.size(); ++port) {
    const auto [sent, received] = clocks_[port];
    if (sent > draft.sender.load) draft.sender = {sent, port};
    if (received > draft.receiver.load) draft.receiver = {received, port};
  }
}

void Sequencer::find_waits(Draft& draft) {
  const std::span<const Move> moves = draft.moves;
  writes_.fill(
      network_.members(), moves.size(),
      [&](std::uint32_t i) { return network_.member(moves[i].to); },
      [&](std::uint32_t i) { return &moves[i].box; });
  for (std::uint32_t reader = 0; reader < moves.size(); ++reader) {
    const Move& move = moves[reader];
    writes_.for_each_overlapping(network_.member(move.from), move.box, [&](std::uint32_t writer) {
      draft.waits.push_back({std::max(reader, writer), std::min(reader, writer)});
    });
  }
  if (!std::ranges::is_sorted(draft.waits)) std::ranges::sort(draft.waits);
  draft.waits.erase(std::ranges::unique(draft.waits).begin(), draft.waits.end());
}

Cost Sequencer::finish_of(const Draft& draft, std::span<const std::uint32_t> order,
                          std::span<const std::uint32_t> rounds) {
  waits_by_copy_.fill(draft.legs.size(), draft.waits.size(),
                      [&](std::uint32_t i) { return draft.waits[i].copy; });
  clocks_.assign(network_.ports(), {});
  ends_.resize(draft.legs.size());
  Cost finish = 0;
  Cost round_start = 0;
  for (const std::uint32_t copy : order) {
    if (copy > 0 && !rounds.empty() && rounds[copy] != rounds[copy - 1]) round_start = finish;
    const Draft::Leg& leg = draft.legs[copy];
    Cost start = std::max({round_start, clocks_[leg.sender].sent, clocks_[leg.receiver].received});
    for (const std::uint32_t wait : waits_by_copy_[copy]) {
      start = std::max(start, ends_[draft.waits[wait].after]);
    }
    const Cost end = start + leg.cost;
    ends_[copy] = end;
    clocks_[leg.sender].sent = end;
    clocks_[leg.receiver].received = end;
    finish = std::max(finish, end);
  }
  return finish;
}

void Sequencer::time(Draft& draft, std::span<const std::uint32_t> rounds) {
  numbers_.resize(draft.legs.size());
  std::iota(numbers_.begin(), numbers_.end(), 0U);
  draft.finish = finish_of(draft, numbers_, rounds);
}

// Seats the senders and the receivers on two rings, in the order of their memories, and turns one
// past the other. An even exchange among many then keeps every port busy. It ignores waits.
std::span<const std::uint32_t> Sequencer::rotation(const Draft& draft, bool seats_idle_ports) {
  const std::uint32_t at_least = seats_idle_ports ? 1 : 0;
  seats_.assign(network_.ports(), {at_least, at_least});
  for (const Draft::Leg& leg : draft.legs) {
    seats_[leg.sender].sending = 1;
    seats_[leg.receiver].receiving = 1;
  }
  ports_.resize(network_.ports());
  std::iota(ports_.begin(), ports_.end(), 0U);
  std::ranges::sort(ports_, {}, [&](std::uint32_t port) { return network_.memory(port); });
  Seat next;
  for (const std::uint32_t port : ports_) {
    Seat& seat = seats_[port];
    next.sending += std::exchange(seat.sending, next.sending);
    next.receiving += std::exchange(seat.receiving, next.receiving);
  }
  const std::uint32_t ring = std::max(next.sending, next.receiving);
  turns_.fill(ring, draft.legs.size(), [&](std::uint32_t i) {
    const Draft::Leg& leg = draft.legs[i];
    return (seats_[leg.receiver].receiving + ring - seats_[leg.sender].sending) % ring;
  });
  return turns_.all();
}

// Each move is a job with one offer. The longer the chain that waits for it, the rarer it counts.
// Attempts differ in whether they keep the ports in step, and in which moves they put first.
std::span<const std::uint32_t> Sequencer::matching(const Draft& draft, std::uint32_t attempt) {
  const bool is_in_step = attempt % 2 == 0;
  std::vector<std::uint32_t>& chain = numbers_;
  chain.assign(draft.legs.size(), 0);
  for (const Wait& wait : draft.waits | std::views::reverse) {
    chain[wait.after] = std::max(chain[wait.after], chain[wait.copy] + 1);
  }
  Cost fastest = kNever / 2;
  for (const Draft::Leg& leg : draft.legs) {
    if (leg.sender != leg.receiver) fastest = std::min(fastest, Cost{leg.per_byte});
  }
  timetable_.reset(network_.ports());
  for (std::uint32_t i = 0; i < draft.legs.size(); ++i) {
    const Draft::Leg& leg = draft.legs[i];
    const std::uint32_t parcel =
        timetable_.add_parcel(next_number(chain) - chain[i] + is_put_back(i, attempt));
    const std::uint32_t job = timetable_.add_job(parcel, leg.receiver);
    timetable_.add_offer(job, leg.sender, leg.cost, is_in_step && is_slower(leg.per_byte, fastest));
  }
  for (const Wait& wait : draft.waits) timetable_.add_wait(wait.copy, wait.after);
  for (std::uint32_t port = 0; port < favours_.size(); ++port) {
    timetable_.favour(port, favours_[port].sent, favours_[port].received);
  }
  return timetable_.run(is_in_step);
}

void Sequencer::adopt_if_earlier(Draft& draft, std::span<const std::uint32_t> order) {
  const Cost finish = finish_of(draft, order, {});
  if (finish >= draft.finish) return;
  draft.finish = finish;
  std::vector<std::uint32_t>& places = numbers_;
  for (std::uint32_t place = 0; place < order.size(); ++place) places[order[place]] = place;
  for (Wait& wait : draft.waits) wait = {places[wait.copy], places[wait.after]};
  std::ranges::sort(draft.waits);
  for (std::uint32_t i = 0; i < places.size(); ++i) {
    for (std::uint32_t place = places[i]; place != i; place = places[i]) {
      std::swap(draft.moves[i], draft.moves[place]);
      std::swap(draft.legs[i], draft.legs[place]);
      std::swap(places[i], places[place]);
    }
  }
}

// The ports that ended late in the order that was timed last go earlier in the next.
void Sequencer::favour_late_ports(Cost floor) {
  const auto raise = [&](Cost& favour, Cost end) {
    favour = std::clamp(favour + end - floor, favour, floor);
  };
  for (std::size_t port = 0; port < clocks_.size(); ++port) {
    raise(favours_[port].sent, clocks_[port].sent);
    raise(favours_[port].received, clocks_[port].received);
  }
}

// A small exchange can afford more attempts, and in it one bad choice weighs the most.
void Sequencer::try_again(Draft& draft) {
  constexpr std::size_t kMovesInAllAttempts = 2048;
  constexpr std::size_t kMaxAttempts = 24;
  const std::size_t attempts =
      std::clamp<std::size_t>(kMovesInAllAttempts / draft.legs.size(), 1, kMaxAttempts);
  const Cost good_enough = draft.floor() + draft.floor() / 1024;
  for (std::uint32_t attempt = 1; attempt <= attempts && draft.finish > good_enough; ++attempt) {
    adopt_if_earlier(draft, matching(draft, attempt));
    favour_late_ports(draft.floor());
  }
}

void Sequencer::reorder(Draft& draft) {
  for (const bool seats_idle_ports : {false, true}) {
    if (draft.finish == draft.floor() || !draft.waits.empty()) break;
    adopt_if_earlier(draft, rotation(draft, seats_idle_ports));
  }
  if (draft.finish == draft.floor()) return;
  favours_.assign(network_.ports(), {});
  adopt_if_earlier(draft, matching(draft, 0));
  if (draft.waits.empty()) try_again(draft);
}

}  // namespace copyplan::detail

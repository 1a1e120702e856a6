#include "routing/timetable.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

namespace copyplan::detail {
namespace {

constexpr int kOfferBits = 32;

std::uint64_t entry_of(std::uint32_t rank, std::uint32_t offer) {
  return std::uint64_t{rank} << kOfferBits | offer;
}

}  // namespace

void Timetable::reset(std::size_t ports) {
  parcels_.clear();
  jobs_.clear();
  offers_.clear();
  waits_.clear();
  gates_.assign(2 * ports, {});
}

std::uint32_t Timetable::add_parcel(std::uint32_t rank) {
  parcels_.push_back({rank});
  return next_number(parcels_) - 1;
}

std::uint32_t Timetable::add_job(std::uint32_t parcel, std::uint32_t receiver) {
  jobs_.push_back({parcel, receiver});
  return next_number(jobs_) - 1;
}

std::uint32_t Timetable::add_offer(std::uint32_t job, std::uint32_t sender, Cost cost,
                                   bool is_slow) {
  Job& own = jobs_[job];
  own.has_choice = own.first_offer != kNone;
  if (!own.has_choice) own.first_offer = next_number(offers_);
  offers_.push_back({cost, job, sender, is_slow});
  return next_number(offers_) - 1;
}

void Timetable::add_wait(std::uint32_t offer, std::uint32_t job) {
  waits_.push_back({offer, job});
  ++offers_[offer].open_waits;
}

void Timetable::favour(std::uint32_t port, Cost sending, Cost receiving) {
  gates_[gate_of(port, kSending)].load += sending;
  gates_[gate_of(port, kReceiving)].load += receiving;
}

void Timetable::lay_lanes() {
  const std::size_t ports = gates_.size() / 2;
  offers_by_receiver_.fill(ports, offers_.size(),
                           [&](std::uint32_t i) { return jobs_[offers_[i].job].receiver; });
  lanes_.clear();
  lane_from_.assign(ports, kNone);
  for (std::uint32_t receiver = 0; receiver < ports; ++receiver) {
    const std::uint32_t first_lane = next_number(lanes_);
    for (const std::uint32_t i : offers_by_receiver_[receiver]) {
      Offer& offer = offers_[i];
      std::uint32_t& lane = lane_from_[offer.sender];
      if (lane == kNone || lane < first_lane) {
        lane = next_number(lanes_);
        lanes_.push_back(
            {{gate_of(offer.sender, kSending), gate_of(receiver, kReceiving)}, offer.is_slow});
      }
      offer.lane = lane;
      ++lanes_[lane].size;
    }
  }
}

// Gives each lane room for all its offers, and each gate room for all its lanes.
void Timetable::make_lists() {
  std::uint32_t used = 0;
  for (Lane& lane : lanes_) {
    lane.first = used;
    used += std::exchange(lane.size, 0);
    for (const std::uint32_t end : lane.ends) ++gates_[end].lanes[lane.is_slow].size;
  }
  standing_.resize(used);
  used = 0;
  for (Gate& gate : gates_) {
    for (List& list : gate.lanes) {
      list.first = used;
      used += std::exchange(list.size, 0);
    }
  }
  partners_.resize(used);
}

// A job weighs on its receiver, and on its sender if it can have only one.
void Timetable::add_load(const Job& job, int sign) {
  const Offer& offer = offers_[job.first_offer];
  gates_[gate_of(job.receiver, kReceiving)].load += sign * offer.cost;
  if (!job.has_choice) gates_[gate_of(offer.sender, kSending)].load += sign * offer.cost;
}

void Timetable::stand(std::uint32_t offer) {
  const Job& job = jobs_[offers_[offer].job];
  if (job.has_started) return;
  Lane& lane = lanes_[offers_[offer].lane];
  const std::span heap = std::span(standing_).subspan(lane.first, ++lane.size);
  heap.back() = entry_of(parcels_[job.parcel].rank, offer);
  std::ranges::push_heap(heap, std::greater{});
  for (const std::size_t side : {kSending, kReceiving}) {
    if (std::exchange(lane.is_listed[side], true)) continue;
    List& list = gates_[lane.ends[side]].lanes[lane.is_slow];
    partners_[list.first + list.size++] = {lane.ends[1 - side], offers_[offer].lane};
  }
  if (!gates_[lane.ends[kSending]].is_busy) call(lane.ends[kReceiving]);
}

// Brings the lane's rarest offer to the top, and returns false if none stands. Entries age, since
// parcels are sent and jobs done over other lanes, but that only ever moves them down.
bool Timetable::refresh(Lane& lane) {
  while (lane.size > 0) {
    const std::span heap = std::span(standing_).subspan(lane.first, lane.size);
    const auto offer = static_cast<std::uint32_t>(heap.front());
    const Job& job = jobs_[offers_[offer].job];
    const std::uint64_t entry = entry_of(parcels_[job.parcel].rank, offer);
    if (!job.has_started && entry == heap.front()) return true;
    std::ranges::pop_heap(heap, std::greater{});
    if (job.has_started) {
      --lane.size;
    } else {
      heap.back() = entry;
      std::ranges::push_heap(heap, std::greater{});
    }
  }
  return false;
}

// Calls `see(partner)` for the free gates with which this one has an offer standing, until it
// returns false.
template <class See>
void Timetable::for_each_free_partner(std::uint32_t gate, bool is_slow, See see) {
  List& list = gates_[gate].lanes[is_slow];
  Partner* const partners = partners_.data() + list.first;
  for (std::uint32_t i = 0; i < list.size;) {
    const Partner partner = partners[i];
    const bool is_free = !gates_[partner.gate].is_busy;
    if (is_free && !refresh(lanes_[partner.lane])) {
      lanes_[partner.lane].is_listed[gate % 2] = false;
      partners[i] = partners[--list.size];
      continue;
    }
    if (is_free && !see(partner)) return;
    ++i;
  }
}

void Timetable::call(std::uint32_t receiver) {
  Gate& gate = gates_[receiver];
  if (gate.is_busy || gate.is_calling) return;
  gate.is_calling = true;
  callers_.push_back(receiver);
}

// Calls receivers that have been waiting for a freed sender. Returns whether it passed any over.
bool Timetable::call_for_senders(bool is_slow) {
  bool passed_over = false;
  for (const std::uint32_t sender : freed_) {
    if (gates_[sender].is_busy) continue;
    std::size_t called = 0;
    for_each_free_partner(sender, is_slow, [&](const Partner& partner) {
      call(partner.gate);
      return ++called < kMaxChoices;
    });
    passed_over |= called == kMaxChoices;
  }
  return passed_over;
}

// Takes the unmatched sender with the rarest parcel or, of equals, the most work left.
void Timetable::choose_sender(std::uint32_t receiver, bool is_slow) {
  std::uint32_t& best = gates_[receiver].match;
  std::pair<std::uint64_t, Cost> best_rank;
  std::size_t seen = 0;
  for_each_free_partner(receiver, is_slow, [&](const Partner& partner) {
    const Gate& sender = gates_[partner.gate];
    if (sender.match != kNone) return true;
    const std::pair rank(standing_[lanes_[partner.lane].first] >> kOfferBits, -sender.load);
    if (best == kNone || rank < best_rank) {
      best = partner.lane;
      best_rank = rank;
    }
    return ++seen < kMaxChoices;
  });
  if (best != kNone) gates_[lanes_[best].ends[kSending]].match = best;
}

// Matches a lane whose sender is unmatched, and passes each displaced sender back along the search.
void Timetable::rematch_from(std::uint32_t lane) {
  while (true) {
    gates_[lanes_[lane].ends[kSending]].match = lane;
    const std::uint32_t old = std::exchange(gates_[lanes_[lane].ends[kReceiving]].match, lane);
    if (old == kNone) return;
    lane = gates_[lanes_[old].ends[kSending]].via;
  }
}

// Frees a sender for an unmatched receiver, by moving matched receivers on to other senders.
void Timetable::find_augmenting_path(std::uint32_t receiver, bool is_slow) {
  const std::size_t first = searched_.size();
  std::uint32_t found = kNone;
  for (std::size_t next = first; search_budget_ > 0; ++next) {
    for_each_free_partner(receiver, is_slow, [&](const Partner& partner) {
      Gate& sender = gates_[partner.gate];
      search_budget_ -= search_budget_ > 0 ? 1 : 0;
      if (sender.match == kNone) {
        found = partner.lane;
      } else if (sender.via == kNone) {
        sender.via = partner.lane;
        searched_.push_back(partner.gate);
      }
      return found == kNone;
    });
    if (found != kNone || next == searched_.size()) break;
    receiver = lanes_[gates_[searched_[next]].match].ends[kReceiving];
  }
  // The senders of a search that failed lead nowhere, and stay marked for the later searches.
  if (found == kNone) return;
  rematch_from(found);
  for (const std::uint32_t sender : std::span(searched_).subspan(first)) gates_[sender].via = kNone;
  searched_.resize(first);
}

// Starts copies over links of one speed. Returns whether another call might start more.
bool Timetable::match(bool is_slow) {
  // Enough for an exact matching of a few dozen ports. Among more, a few idle ones cost little.
  constexpr std::size_t kSearchSteps = 4096;
  constexpr std::size_t kSearchStepsEach = 16;
  const bool passed_over = call_for_senders(is_slow);
  std::ranges::sort(callers_, {}, [&](std::uint32_t i) { return std::pair(-gates_[i].load, i); });
  for (const std::uint32_t receiver : callers_) choose_sender(receiver, is_slow);
  search_budget_ = kSearchSteps + kSearchStepsEach * callers_.size();
  for (const std::uint32_t receiver : callers_) {
    if (gates_[receiver].match == kNone) find_augmenting_path(receiver, is_slow);
  }
  for (const std::uint32_t sender : searched_) gates_[sender].via = kNone;
  searched_.clear();

  for (const std::uint32_t receiver : callers_) {
    if (gates_[receiver].match != kNone) start(lanes_[gates_[receiver].match]);
  }
  std::erase_if(callers_, [&](std::uint32_t receiver) { return !gates_[receiver].is_calling; });
  return passed_over;
}

void Timetable::start(Lane& lane) {
  refresh(lane);
  const auto offer = static_cast<std::uint32_t>(standing_[lane.first]);
  Job& job = jobs_[offers_[offer].job];
  job.has_started = true;
  Parcel& parcel = parcels_[job.parcel];
  if (std::has_single_bit(++parcel.times_sent)) ++parcel.rank;
  add_load(job, -1);
  for (const std::uint32_t end : lane.ends) {
    gates_[end].is_busy = true;
    gates_[end].is_calling = false;
    gates_[end].match = kNone;
  }
  taken_.push_back(offer);
  flights_.push_back({now_ + offers_[offer].cost, offer});
  std::ranges::push_heap(flights_, std::greater{});
}

// Ends the next copy, and those that end just after it. Ports that fall free together can choose
// their partners, whereas one by one they must take whoever is idle.
void Timetable::advance(bool is_patient) {
  constexpr int kPatienceShift = 4;  // A sixteenth of the first copy's time.
  for (const std::uint32_t receiver : callers_) gates_[receiver].is_calling = false;
  callers_.clear();
  freed_.clear();
  const Flight first = flights_.front();
  const Cost horizon = first.end + (is_patient ? offers_[first.offer].cost >> kPatienceShift : 0);
  while (!flights_.empty() && flights_.front().end <= horizon) {
    std::ranges::pop_heap(flights_, std::greater{});
    const Offer& offer = offers_[flights_.back().offer];
    now_ = flights_.back().end;
    flights_.pop_back();
    const auto [sender, receiver] = lanes_[offer.lane].ends;
    gates_[sender].is_busy = false;
    gates_[receiver].is_busy = false;
    freed_.push_back(sender);
    call(receiver);
    for (const std::uint32_t wait : waits_by_job_[offer.job]) {
      const std::uint32_t waiting = waits_[wait].offer;
      if (--offers_[waiting].open_waits == 0) stand(waiting);
    }
  }
}

std::span<const std::uint32_t> Timetable::run(bool is_patient) {
  lay_lanes();
  make_lists();
  waits_by_job_.fill(jobs_.size(), waits_.size(), [&](std::uint32_t i) { return waits_[i].job; });
  now_ = 0;
  flights_.clear();
  freed_.clear();
  callers_.clear();
  searched_.clear();
  taken_.clear();
  for (const Job& job : jobs_) add_load(job, 1);
  for (std::uint32_t offer = 0; offer < offers_.size(); ++offer) {
    if (offers_[offer].open_waits == 0) stand(offer);
  }
  while (true) {
    for (const bool is_slow : {true, false}) {
      while (match(is_slow)) continue;
    }
    if (flights_.empty()) return taken_;
    advance(is_patient);
  }
}

}  // namespace copyplan::detail

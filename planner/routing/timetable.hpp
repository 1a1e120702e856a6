#pragma once

#include <array>

#include "routing/buckets.hpp"
#include "solver/cost.hpp"

namespace copyplan::detail {

/// Schedules copies in time, where each port sends one copy and receives one copy at a time. It
/// knows nothing of boxes or replicas.
///
/// A *job* is a parcel that one port must receive, and an *offer* is one way to do a job. Whenever
/// ports fall free, as many free senders as possible are matched to free receivers, over slow links
/// first. Each pair then takes the offer whose parcel has been sent least often.
class Timetable {
 public:
  void reset(std::size_t ports);

  /// Parcels of a lower rank go first, and of equals those that were offered first. The rank rises
  /// by one whenever the number of times that the parcel has been sent doubles.
  std::uint32_t add_parcel(std::uint32_t rank);
  std::uint32_t add_job(std::uint32_t parcel, std::uint32_t receiver);
  /// A job has at least one offer. The first offer between two ports says whether they are slow.
  std::uint32_t add_offer(std::uint32_t job, std::uint32_t sender, Cost cost, bool is_slow);
  /// The offer stands only once the job is done.
  void add_wait(std::uint32_t offer, std::uint32_t job);

  /// Makes a port go before those with up to this much more work left.
  void favour(std::uint32_t port, Cost sending, Cost receiving);

  /// The offers that were taken, in the order in which they start. It has one for each job, unless
  /// jobs wait for each other in a circle.
  ///
  /// With patience, ports that fall free at nearly the same time are matched together.
  std::span<const std::uint32_t> run(bool is_patient);

 private:
  // A port looks at no more free partners than this, which bounds the work for each copy.
  static constexpr std::size_t kMaxChoices = 16;
  static constexpr std::size_t kSending = 0;
  static constexpr std::size_t kReceiving = 1;

  struct Parcel {
    std::uint32_t rank;
    std::uint32_t times_sent = 0;
  };
  struct Job {
    std::uint32_t parcel;
    std::uint32_t receiver;
    std::uint32_t first_offer = kNone;
    bool has_choice = false;
    bool has_started = false;
  };
  struct Offer {
    Cost cost;
    std::uint32_t job;
    std::uint32_t sender;
    bool is_slow;
    std::uint32_t lane = 0;
    std::uint32_t open_waits = 0;
  };
  struct Wait {
    std::uint32_t offer;
    std::uint32_t job;
  };
  // The offers from one port to another. Those that stand are a heap in `standing_`.
  struct Lane {
    std::array<std::uint32_t, 2> ends;  // Its sending and its receiving gate.
    bool is_slow;
    std::array<bool, 2> is_listed{};
    std::uint32_t first = 0;
    std::uint32_t size = 0;
  };
  struct Partner {
    std::uint32_t gate;
    std::uint32_t lane;
  };
  struct List {  // A part of `partners_`.
    std::uint32_t first = 0;
    std::uint32_t size = 0;
  };
  // The sending or the receiving half of a port.
  struct Gate {
    Cost load = 0;  // What it expects to spend on jobs that have not started.
    bool is_busy = false;
    bool is_calling = false;
    std::uint32_t match = kNone;  // A lane.
    std::uint32_t via = kNone;    // The lane by which a search has reached this sender.
    std::array<List, 2> lanes{};  // Fast and slow ones that may have an offer standing.
  };
  struct Flight {
    Cost end;
    std::uint32_t offer;
    bool operator>(const Flight& other) const {
      return end != other.end ? end > other.end : offer > other.offer;
    }
  };

  static std::uint32_t gate_of(std::uint32_t port, std::size_t side) {
    return 2 * port + static_cast<std::uint32_t>(side);
  }

  void lay_lanes();
  void make_lists();
  void add_load(const Job& job, int sign);
  void stand(std::uint32_t offer);
  bool refresh(Lane& lane);
  template <class See>
  void for_each_free_partner(std::uint32_t gate, bool is_slow, See see);
  void call(std::uint32_t receiver);
  bool call_for_senders(bool is_slow);
  void choose_sender(std::uint32_t receiver, bool is_slow);
  void find_augmenting_path(std::uint32_t receiver, bool is_slow);
  void rematch_from(std::uint32_t lane);
  bool match(bool is_slow);
  void start(Lane& lane);
  void advance(bool is_patient);

  std::vector<Parcel> parcels_;
  std::vector<Job> jobs_;
  std::vector<Offer> offers_;
  std::vector<Wait> waits_;
  std::vector<Gate> gates_;
  std::vector<Lane> lanes_;
  std::vector<Partner> partners_;
  std::vector<std::uint64_t> standing_;  // The rank that the parcel had, above the offer.
  Buckets offers_by_receiver_;
  Buckets waits_by_job_;
  std::vector<std::uint32_t> lane_from_;  // For each port, its latest lane.

  Cost now_ = 0;
  std::vector<Flight> flights_;          // A heap of the copies under way.
  std::vector<std::uint32_t> freed_;     // The senders that have just fallen free.
  std::vector<std::uint32_t> callers_;   // The receivers that may find a sender now.
  std::vector<std::uint32_t> searched_;  // The senders that searches have reached.
  std::size_t search_budget_ = 0;
  std::vector<std::uint32_t> taken_;
};

}  // namespace copyplan::detail

#pragma once

#include "routing/box_index.hpp"
#include "routing/draft.hpp"
#include "routing/network.hpp"
#include "routing/timetable.hpp"

namespace copyplan::detail {

/// Orders copies whose ends are settled, in the model of time: each memory sends one copy and
/// receives one copy at a time, in the listed order.
class Sequencer {
 public:
  Sequencer(const Network& network, Timetable& timetable)
      : network_(network), timetable_(timetable) {}

  /// Sets the draft's legs, its totals and its busiest ports, and clears its waits.
  void weigh(Draft& draft);
  /// Of a copy that writes an element of a replica and one that reads it, the later waits.
  void find_waits(Draft& draft);
  /// Sets the finish of the moves as they are listed. `rounds` has each one's round, or is empty.
  void time(Draft& draft, std::span<const std::uint32_t> rounds = {});
  /// Lists the moves of a timed draft in an order that finishes earlier, if it finds one.
  void reorder(Draft& draft);

 private:
  struct Clock {
    Cost sent = 0;
    Cost received = 0;
  };
  struct Seat {  // A port's place among those that send, and among those that receive.
    std::uint32_t sending = 0;
    std::uint32_t receiving = 0;
  };

  Cost finish_of(const Draft& draft, std::span<const std::uint32_t> order,
                 std::span<const std::uint32_t> rounds);
  std::span<const std::uint32_t> rotation(const Draft& draft, bool seats_idle_ports);
  std::span<const std::uint32_t> matching(const Draft& draft, std::uint32_t attempt);
  void favour_late_ports(Cost floor);
  void try_again(Draft& draft);
  void adopt_if_earlier(Draft& draft, std::span<const std::uint32_t> order);

  const Network& network_;
  Timetable& timetable_;
  std::vector<Clock> clocks_;
  std::vector<Clock> favours_;
  BoxIndex writes_;
  Buckets waits_by_copy_;
  std::vector<Cost> ends_;
  std::vector<std::uint32_t> numbers_;  // One for each move, with a meaning for each method.
  std::vector<Seat> seats_;
  std::vector<std::uint32_t> ports_;
  Buckets turns_;
};

}  // namespace copyplan::detail

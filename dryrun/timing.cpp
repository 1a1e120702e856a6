#include <map>

#include "copyplan/dryrun/finish.hpp"
#include "copyplan/dryrun/readable.hpp"
#include "link_cost.hpp"

namespace copyplan {

Timing timing_of(const Directory& directory, const Schedule& schedule) {
  struct Gate {
    double free_at = 0;
    double busy = 0;
  };
  std::map<std::pair<Memory, bool>, Gate> gates;  // By memory, and whether it is sending.
  std::vector<double> ends;
  Timing timing;
  double round_start = 0;
  std::uint32_t round = 0;
  for (const Copy& copy : schedule) {
    if (copy.round != round) round_start = timing.finish_ns;
    round = copy.round;
    Gate& sender = gates[{directory.memory(copy.from), true}];
    Gate& receiver = gates[{directory.memory(copy.to), false}];
    double start = std::max({round_start, sender.free_at, receiver.free_at});
    for (const std::uint32_t earlier : schedule.after(ends.size())) {
      start = std::max(start, ends[earlier]);
    }
    const double cost = detail::cost_of(directory, copy);
    ends.push_back(start + cost);
    for (Gate* gate : {&sender, &receiver}) *gate = {ends.back(), gate->busy + cost};
    timing.finish_ns = std::max(timing.finish_ns, ends.back());
  }
  for (const auto& [key, gate] : gates) {
    if (gate.busy > timing.busy_ns) timing = {timing.finish_ns, key.first, key.second, gate.busy};
  }
  return timing;
}

std::string busiest_text(const Timing& timing) {
  return to_string(timing.busiest) + " is busiest: it " +
         (timing.is_sender ? "sends" : "receives") + " for " + readable_time(timing.busy_ns);
}

}  // namespace copyplan

#pragma once

#include "copyplan/planner/scenario.hpp"

// Time in the model of `Schedule::finish_ns`, for the schedules of any planner.

namespace copyplan {

struct Timing {
  double finish_ns = 0;
  Memory busiest{};        ///< The memory that spends the longest on sending, or on receiving.
  bool is_sender = false;  ///< Which of the two.
  double busy_ns = 0;
};

/// The schedule must be safe.
Timing timing_of(const Directory& directory, const Schedule& schedule);

/// `gpu3 is busiest: it sends for 1.20 ms`
std::string busiest_text(const Timing& timing);

/// No safe schedule for the reads of this step finishes earlier, whatever it cuts, bridges or
/// relays. There may be none that finishes this early.
double finish_bound_ns(const Directory& before, const Step& step);

}  // namespace copyplan

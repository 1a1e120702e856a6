#pragma once

#include <fmt/compile.h>

#include "copyplan/dryrun/readable.hpp"
#include "copyplan/planner/scenario.hpp"
#include "keywords.hpp"

// Words that the formats for people share.

namespace copyplan::detail {

inline std::string counted(std::uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

inline std::string bytes_text(std::uint64_t bytes) {
  return readable_bytes(static_cast<double>(bytes));
}

inline std::string range_text(const Box& box) {
  std::string text;
  for (std::size_t axis = 0; axis < box.rank(); ++axis) {
    text += fmt::format(FMT_COMPILE("{}[{}, {})"), axis > 0 ? " x " : "", box[axis].begin,
                        box[axis].end);
  }
  return text;
}

inline std::string link_text(Memory from, Memory to) {
  return to_string(from) + " -> " + to_string(to);
}

/// `step 2: read gpu: 3 copies, 4.00 KiB, 7.58 us, optimal`
inline std::string heading(std::size_t index, const Step& step, const Schedule& schedule,
                           const std::vector<std::string>& names) {
  std::string text = fmt::format("step {}: ", index);
  if (step.together) {
    text += counted(step.requests.size(), "read", "reads") + " together";
  } else {
    const Request& request = step.requests.front();
    text +=
        fmt::format("{} {}", step.placed ? "place" : keyword(request.op), names[request.replica]);
    if (request.op == Operation::evict) text += " to " + names[request.to];
  }
  if (schedule.empty()) return text + ": no copies";
  return fmt::format("{}: {}, {}, {}{}", text, counted(schedule.size(), "copy", "copies"),
                     bytes_text(schedule.bytes()), readable_time(schedule.finish_ns()),
                     schedule.optimal() ? ", optimal" : "");
}

inline std::string refusal_text(const Refusal& refusal) {
  return fmt::format("step {}: refused ({}): {}", refusal.step, to_string(refusal.error.code),
                     printable(refusal.error.what()));
}

}  // namespace copyplan::detail

#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "copyplan/planner/planner.hpp"

namespace copyplan {

/// What every schedule must keep to, in the order in which `verify` checks each copy.
enum class Rule : std::uint8_t {
  link,       ///< A copy joins two different replicas over a link, and reads one of `sources`.
  window,     ///< It is not empty, and lies inside both windows.
  layout,     ///< Its offsets, bytes and dims are those of its range.
  order,      ///< It waits only for earlier copies; rounds start at 0 and rise by at most 1.
  source,     ///< Its source holds the range, from the start or through a copy that it waits for.
  race,       ///< No element is written twice, or written while an unordered copy reads it.
  overfetch,  ///< Without `overfetch`, it stays inside the requested ranges.
  keep,       ///< It rewrites nothing in `keep` that its destination holds.
  caps,       ///< It and its round fit the caps.
  complete,   ///< Afterwards each destination holds what it requested.
};

std::string_view to_string(Rule rule);

struct Violation {
  Rule rule;
  std::optional<std::size_t> copy;  ///< The copy that breaks it; none for `complete`.
  std::string message;
};

/// Checks that any schedule, ours or your own, is safe for one request or for several reads
/// together, and names the first rule that it breaks. It does not judge the cost.
std::optional<Violation> verify(const Holdings& holdings, std::span<const Request> requests,
                                const Options& options, const Schedule& schedule);

/// The same, against the directory as it was when the schedule was planned.
std::optional<Violation> verify(const Directory& directory, std::span<const Request> requests,
                                const Options& options, const Schedule& schedule);

template <class Source = Holdings>
std::optional<Violation> verify(const Source& source, const Request& request,
                                const Options& options, const Schedule& schedule) {
  return verify(source, std::span(&request, 1), options, schedule);
}

}  // namespace copyplan

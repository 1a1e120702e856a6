#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "copyplan/dryrun/finish.hpp"
#include "copyplan/planner/scenario.hpp"

namespace copyplan {

struct Totals {
  std::uint64_t copies = 0;
  double bytes = 0;
  double cost_ns = 0;
  Timing timing{};
};

struct Verdict {
  struct Comparison {
    Totals theirs;
    std::optional<Totals> ours;               ///< From the same state; none if we refuse the step.
    std::optional<double> finish_bound_ns{};  ///< For reads together.
  };

  std::vector<Comparison> steps;     ///< Those that were safe.
  std::optional<std::string> fault;  ///< The first rule broken, with its step.
};

/// Judges any planner's output for a scenario, in the JSON that a dry run writes. A copy needs only
/// `from`, `to` and `range`. Throws if the text is not such JSON; messages begin with `source`.
Verdict judge(const Scenario& scenario, std::string_view output,
              std::string_view source = "output");

}  // namespace copyplan

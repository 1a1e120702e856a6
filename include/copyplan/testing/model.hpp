#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "copyplan/backends/backend.hpp"
#include "copyplan/planner/scenario.hpp"

namespace copyplan::testing {

struct RunOptions {
  std::span<const std::byte> data{};  ///< The array's first contents, dense; by default random.
  PlanFunction plan{};                ///< By default ours.
  std::function<void(std::size_t steps_done)> progress{};
};

struct StepReport {
  std::uint64_t copies = 0;
  std::uint64_t bytes = 0;
  double seconds = 0;  ///< From binding the schedule until its last byte has arrived.
};

struct RunReport {
  std::vector<StepReport> steps;
  std::uint64_t checked_bytes = 0;
  std::optional<Refusal> refusal;
  std::optional<std::string> mismatch;  ///< The first wrong element, which ends the run.
};

/// The byte-level model. It runs the steps on real bytes and keeps the array's true contents beside
/// them, with new ones for each write. After each step it compares what was copied and what was
/// requested; at the end, every valid element of every replica.
///
/// Besides the replicas it takes twice the array's size on the host. The backend must link `host`
/// with each of the scenario's memories, both ways.
RunReport run(const Scenario& scenario, Backend& backend, const RunOptions& options = {});

}  // namespace copyplan::testing

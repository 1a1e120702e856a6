#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>

#include "copyplan/planner/scenario.hpp"

namespace copyplan {

enum class Format : std::uint8_t {
  text,   ///< A table, with the reasons for its choices.
  json,   ///< For programs.
  dot,    ///< The copies and their waits, for Graphviz.
  trace,  ///< A timeline for each link, for Perfetto.
  svg,    ///< What each replica holds and receives.
};

/// Told how many steps are done.
using Progress = std::function<void(std::size_t steps_done)>;

/// A dry run: plans the steps in order and writes their schedules. It allocates no array data.
std::optional<Refusal> dump(const Scenario& scenario, Format format, std::ostream& out,
                            const Progress& progress = {});

/// Writes one schedule of a live directory, before it is committed.
void dump(const Directory& directory, const Step& step, const Schedule& schedule, Format format,
          std::ostream& out);

}  // namespace copyplan

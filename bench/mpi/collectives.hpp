#pragma once

#include "race.hpp"

namespace copyplan::bench {

/// Races the all-gather, broadcast and all-to-all that the planner finds against MPI's own calls.
void race_collectives(Report& report, MpiBackend& mpi);

}  // namespace copyplan::bench

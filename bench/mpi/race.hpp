#pragma once

#include <mpi.h>

#include <functional>

#include "copyplan/backends/mpi.hpp"
#include "report.hpp"

namespace copyplan::bench {

using Contestant = std::function<void()>;

/// The median time of a call of each, on the slowest rank. Batches of a millisecond or one call
/// take turns, so that noise falls on all contestants alike.
std::vector<double> race(const std::vector<Contestant>& contestants, int turns);

/// Ends the job unless the condition holds.
void require(bool condition, const std::string& complaint);

/// Rank N owns the memories that have its number.
std::vector<MpiPlacement> placements_by_number(const Directory& directory);

/// A benchmark's `main`. It starts two ranks, unless it is one of some already. Only rank 0 may add
/// to the report.
int main_on_ranks(void (*run)(Report&), const char* about, int argc, char** argv);

}  // namespace copyplan::bench

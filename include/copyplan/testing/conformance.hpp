#pragma once

#include <string>
#include <vector>

#include "copyplan/backends/backend.hpp"

namespace copyplan::testing {

struct ConformanceResult {
  std::string name;
  std::string failure;  ///< Empty if it passed.
};

/// Tries all that `Backend` promises on each link between the first few memories of its topology,
/// or between `host`, `gpu0` and `gpu1` if that is the default one. `host` must be linked with each
/// of them, both ways. Takes about 100 MiB.
std::vector<ConformanceResult> check_backend(Backend& backend, std::uint64_t seed = 1);

}  // namespace copyplan::testing

#pragma once

#include "copyplan/testing/conformance.hpp"
#include "copyplan/testing/generate.hpp"
#include "copyplan/testing/model.hpp"
#include "support/checks.hpp"

namespace copyplan {

inline void check_conformance(Backend& backend) {
  const std::vector<testing::ConformanceResult> results = testing::check_backend(backend);
  CHECK(results.size() > 10);
  for (const auto& result : results) CHECK_MESSAGE(result.failure == "", result.name);
}

/// Runs generated scenarios of each kind on a backend with four GPU memories.
inline void check_scenarios(Backend& backend, std::uint64_t count) {
  using enum testing::Kind;
  for (std::uint64_t seed = 0; seed < count; ++seed) {
    for (const testing::Kind kind : {line, box, route}) {
      const Index scale = seed % 4 != 0 ? 1 : kind == line ? 3001 : 7;
      const testing::RunReport report =
          testing::run(testing::generate(seed, {.kind = kind, .scale = scale}), backend);
      CHECK_MESSAGE(report.mismatch.value_or("") == "", "seed ", seed);
    }
  }
}

}  // namespace copyplan

#pragma once

#include <cstdint>
#include <functional>

#include "copyplan/planner/scenario.hpp"
#include "copyplan/testing/random.hpp"

namespace copyplan::testing {

enum class Kind : std::uint8_t {
  line,    ///< One dimension, every pair of memories linked.
  box,     ///< Two or three dimensions, with pitches.
  route,   ///< Missing links, and reads that go together.
  tensor,  ///< One to eight dimensions, with permuted and padded strides.
};
inline constexpr unsigned kKinds = 4;

struct GenerateOptions {
  Kind kind = Kind::line;
  std::uint32_t max_replicas = 6;
  std::uint32_t max_steps = 8;
  bool with_options = true;  ///< Whether steps have goals, caps and so on, and may be refused.
  Index scale = 1;           ///< Multiplies every coordinate along the first three axes.
};

/// A small random scenario, dense in overlaps. A seed gives the same one on every machine.
Scenario generate(std::uint64_t seed, const GenerateOptions& options = {});
Scenario generate(Random& random, const GenerateOptions& options = {});

/// Shrinks a scenario for which `fails` is true until no step, replica, range, link, option or axis
/// can go and no coordinate can fall. `fails` sees only valid scenarios.
Scenario shrink(Scenario scenario, const std::function<bool(const Scenario&)>& fails);

}  // namespace copyplan::testing

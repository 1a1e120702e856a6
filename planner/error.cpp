#include "copyplan/planner/error.hpp"

namespace copyplan {

std::string_view to_string(ErrorCode code) {
  constexpr std::array kNames{"invalid_argument", "uninitialized", "no_route",
                              "cap_exceeded",     "too_large",     "stale_schedule",
                              "sole_holder",      "overlap",       "conflict",
                              "out_of_memory",    "unsupported",   "backend_failure"};
  return kNames.at(static_cast<std::size_t>(code));
}

}  // namespace copyplan

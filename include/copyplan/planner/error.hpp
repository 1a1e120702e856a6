#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "copyplan/planner/range.hpp"

namespace copyplan {

enum class ErrorCode : std::uint8_t {
  invalid_argument,  ///< The input breaks a rule.
  uninitialized,     ///< No replica holds a requested element.
  no_route,          ///< An element cannot reach its destination.
  cap_exceeded,      ///< No schedule fits the caps.
  too_large,         ///< A documented limit would be passed.
  stale_schedule,    ///< The directory has changed since the schedule was planned.
  sole_holder,       ///< The only copy of some elements would be lost.
  overlap,           ///< One transfer's destination overlaps another's source or destination.
  conflict,          ///< An access conflicts with one that is still open.
  out_of_memory,     ///< A memory or its budget is full.
  unsupported,       ///< This machine, build or stream cannot do what was asked.
  backend_failure,   ///< A copy or a driver call failed.
};

std::string_view to_string(ErrorCode code);

/// What every failure throws, apart from `std::bad_alloc`. Both leave every object as it was.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode error_code, const std::string& message, std::optional<Box> at_fault = {})
      : std::runtime_error(message), code(error_code), range(at_fault) {}

  ErrorCode code;
  /// With the planner's `uninitialized`, `no_route` and `sole_holder`: one range that is at fault.
  std::optional<Box> range;
  /// With `cap_exceeded`: the value of each cap that would do, were it the only one.
  std::uint64_t least_copies = 0;
  std::uint64_t least_ranges = 0;
};

}  // namespace copyplan

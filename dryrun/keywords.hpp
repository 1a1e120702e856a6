#pragma once

#include <array>
#include <string_view>

#include "copyplan/planner/request.hpp"

namespace copyplan::detail {

/// How files spell the values of an enumeration, in its order.
constexpr auto keywords(Operation /*tag*/) {
  return std::to_array<std::string_view>({"read", "write", "overwrite", "evict", "discard"});
}
constexpr auto keywords(Goal /*tag*/) {
  return std::to_array<std::string_view>({"bytes", "time", "copies"});
}
constexpr auto keywords(Overflow /*tag*/) {
  return std::to_array<std::string_view>({"refuse", "rounds"});
}
constexpr auto keywords(Uninitialized /*tag*/) {
  return std::to_array<std::string_view>({"refuse", "skip"});
}

template <class Enum>
constexpr std::string_view keyword(Enum value) {
  return keywords(value).at(static_cast<std::size_t>(value));
}

}  // namespace copyplan::detail

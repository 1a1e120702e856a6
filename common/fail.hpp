#pragma once

#include <sstream>
#include <string>

#include "copyplan/planner/error.hpp"

namespace copyplan::detail {

/// Joins the parts of a message. The libraries that users embed depend on no formatting library.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return std::move(out).str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, text(parts...));
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void invalid(const Parts&... parts) {
  fail(ErrorCode::invalid_argument, parts...);
}

}  // namespace copyplan::detail

#pragma once

#include <doctest/doctest.h>

#include <optional>
#include <ostream>
#include <string>

#include "copyplan/planner/error.hpp"

namespace copyplan {

inline std::ostream& operator<<(std::ostream& out, ErrorCode code) {
  return out << to_string(code);
}

/// The error that a call throws, which must have this code.
template <class Call>
Error error_of(ErrorCode code, Call call) {
  try {
    call();
  } catch (const Error& error) {
    CHECK_MESSAGE(error.code == code, std::string(error.what()));
    return error;
  }
  FAIL_CHECK("no error was thrown; expected " << code);
  return {code, ""};
}

inline bool mentions(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

}  // namespace copyplan

/// Checks that an expression throws an error with a code, whose message has some words in it.
#define CHECK_REFUSED(code, words, ...)                                                      \
  do {                                                                                       \
    const std::string refusal_text = ::copyplan::error_of(::copyplan::ErrorCode::code, [&] { \
                                       static_cast<void>(__VA_ARGS__);                       \
                                     }).what();                                              \
    CHECK_MESSAGE(::copyplan::mentions(refusal_text, words), refusal_text);                  \
  } while (false)

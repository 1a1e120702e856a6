#pragma once

// Where C calls in: arguments are checked here, and exceptions stop here.

#include <span>

#include "common/fail.hpp"
#include "copyplan/copyplan.h"

namespace copyplan::capi {

/// Keeps the exception that is being handled as this thread's latest error.
copyplan_status note_exception() noexcept;

template <class Body>
copyplan_status guarded(Body body) noexcept {
  try {
    body();
    return COPYPLAN_OK;
  } catch (...) {
    return note_exception();
  }
}

/// What an argument points to.
template <class Value>
Value& given(Value* pointer, const char* name) {
  if (pointer == nullptr) detail::invalid('`', name, "` is null");
  return *pointer;
}

template <class Value>
std::span<Value> given(Value* first, std::size_t count, const char* name) {
  if (first == nullptr && count > 0) detail::invalid('`', name, "` is null, yet has a count");
  if (count > kByteLimit / sizeof(Value)) detail::invalid('`', name, "` has a count of ", count);
  return {first, count};
}

/// Stores what `make` returns, and calls it only if there is a place for that.
template <class Value, class Make>
copyplan_status produce(Value* result, const char* name, Make make) noexcept {
  return guarded([&] {
    Value& place = given(result, name);
    place = make();
  });
}

/// The member of an enumeration that ends with `Last`. C's constants have the same values.
template <auto Last>
auto enumerator(std::int32_t value, const char* name) {
  if (value < 0 || value > static_cast<std::int32_t>(Last)) {
    detail::invalid('`', name, "` is ", value, ", which is none of its constants");
  }
  return static_cast<decltype(Last)>(value);
}

}  // namespace copyplan::capi

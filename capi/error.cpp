// The latest failure of each thread.

#include <cstdio>

#include "values.hpp"

namespace copyplan::capi {
namespace {

constexpr copyplan_status status_of(ErrorCode code) {
  return static_cast<copyplan_status>(code) + 1;
}
static_assert(status_of(ErrorCode::invalid_argument) == COPYPLAN_INVALID_ARGUMENT &&
              status_of(ErrorCode::uninitialized) == COPYPLAN_UNINITIALIZED &&
              status_of(ErrorCode::no_route) == COPYPLAN_NO_ROUTE &&
              status_of(ErrorCode::cap_exceeded) == COPYPLAN_CAP_EXCEEDED &&
              status_of(ErrorCode::too_large) == COPYPLAN_TOO_LARGE &&
              status_of(ErrorCode::stale_schedule) == COPYPLAN_STALE_SCHEDULE &&
              status_of(ErrorCode::sole_holder) == COPYPLAN_SOLE_HOLDER &&
              status_of(ErrorCode::overlap) == COPYPLAN_OVERLAP &&
              status_of(ErrorCode::conflict) == COPYPLAN_CONFLICT &&
              status_of(ErrorCode::out_of_memory) == COPYPLAN_OUT_OF_MEMORY &&
              status_of(ErrorCode::unsupported) == COPYPLAN_UNSUPPORTED &&
              status_of(ErrorCode::backend_failure) == COPYPLAN_BACKEND_FAILURE);

thread_local copyplan_error last_error{COPYPLAN_OK, "", {}, 0, 0};

// It allocates nothing, since the failure may be a full heap.
void note(copyplan_status status, const char* message) {
  thread_local std::array<char, 1024> text;
  std::snprintf(text.data(), text.size(), "%s", message);
  last_error = {status, text.data(), {}, 0, 0};
}

}  // namespace

copyplan_status note_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    note(status_of(error.code), error.what());
    last_error.range = to_c(error.range.value_or(Box()));
    last_error.least_copies = error.least_copies;
    last_error.least_ranges = error.least_ranges;
  } catch (const std::bad_alloc&) {
    note(COPYPLAN_OUT_OF_MEMORY, "the heap is full");
  } catch (const std::exception& error) {
    note(COPYPLAN_INTERNAL, error.what());
  } catch (...) {
    note(COPYPLAN_INTERNAL, "an exception of an unknown type");
  }
  return last_error.status;
}

}  // namespace copyplan::capi

const copyplan_error* copyplan_last_error() { return &copyplan::capi::last_error; }

const char* copyplan_status_name(copyplan_status status) {
  if (status == COPYPLAN_OK) return "ok";
  if (status == COPYPLAN_INTERNAL) return "internal";
  if (status < COPYPLAN_INVALID_ARGUMENT || status > COPYPLAN_BACKEND_FAILURE) return "unknown";
  // The names are literals, so each ends in a null.
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage)
  return to_string(static_cast<copyplan::ErrorCode>(status - 1)).data();
}

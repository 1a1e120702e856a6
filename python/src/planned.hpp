#pragma once

#include <nanobind/stl/variant.h>

#include "casters.hpp"

namespace copyplan::python {

/// One request, or a list of reads that go together.
using Requests = std::variant<Request, std::vector<Request>>;

/// Python's `Schedule`. It knows its directory and step, so that it can check and draw itself.
struct Planned {
  [[nodiscard]] const Directory& directory() const { return nb::cast<const Directory&>(owner); }

  nb::object owner;
  Step step;
  Schedule schedule{};
  bool is_committed = false;
};

/// What `write` puts on a stream.
template <class Write>
std::string written_by(Write write) {
  std::ostringstream out;
  out.exceptions(std::ios::badbit);
  write(out);
  return std::move(out).str();
}

void bind_schedule(nb::module_& module);

inline Step step_of(const Requests& requests, const std::optional<Options>& options) {
  const auto* const single = std::get_if<Request>(&requests);
  return {single != nullptr ? std::vector{*single} : std::get<1>(requests), single == nullptr,
          options.value_or(Options{})};
}

}  // namespace copyplan::python

// Scenarios, and the test kit.

#include <nanobind/stl/function.h>

#include "copyplan/backends/mock.hpp"
#include "copyplan/dryrun/scenario_file.hpp"
#include "copyplan/planner/verify.hpp"
#include "copyplan/testing/model.hpp"
#include "module.hpp"
#include "planned.hpp"

namespace copyplan::python {
namespace {

using namespace nb::literals;

// Python gets copies, which it may keep and change.
using TheirPlanner = std::function<Planned(Directory, Requests, Options)>;

Requests requests_of(const Step& step) {
  return step.together ? Requests(step.requests) : Requests(step.requests.at(0));
}

std::string json_of(const Scenario& scenario) {
  return written_by([&](std::ostream& out) { write_scenario(scenario, out); });
}

// The scenario ends at the first step that our planner refuses.
std::optional<std::string> find_fault(const Scenario& scenario,
                                      const std::optional<TheirPlanner>& theirs) {
  std::optional<std::string> fault;
  std::size_t index = 0;
  Planner planner;
  const auto plan = [&](const Directory& before, const Step& step) {
    Schedule schedule;
    plan_step(planner, before, step, schedule);
    if (!theirs) return schedule;
    schedule = (*theirs)(Directory(before), requests_of(step), Options(step.options)).schedule;
    if (const auto violation = verify(before, std::span(step.requests), step.options, schedule)) {
      fault = detail::text("step ", index, " breaks the rule \"", to_string(violation->rule),
                           "\": ", violation->message);
      throw Error(ErrorCode::conflict, *fault);  // It ends the run, as a refusal.
    }
    ++index;
    return schedule;
  };
  MockBackend mock;
  const std::optional<std::string> mismatch = testing::run(scenario, mock, {.plan = plan}).mismatch;
  return fault ? fault : mismatch;
}

void bind_scenario(nb::module_& module) {
  nb::class_<Step>(module, "Step", "One request, or a list of reads that go together.")
      .def_prop_ro("request", &requests_of)
      .def_prop_ro("options", [](const Step& self) { return self.options; });

  const auto make = [](Scenario* self, std::string_view text) {
    new (self) Scenario(parse_scenario(text));
  };
  const auto dumped = [](const Scenario& self, std::string_view format) {
    return written_by([&](std::ostream& out) { dump(self, read_keyword<Format>(format), out); });
  };
  nb::class_<Scenario>(module, "Scenario",
                       "An array, its replicas and a list of steps, from a scenario file's text.")
      .def("__init__", make, "json"_a)
      .def("to_json", &json_of, "The text of its file.")
      .def("__repr__", &json_of)
      .def_prop_ro("shape", [](const Scenario& self) { return extents_of(self.shape); })
      .def_prop_ro("replicas", [](const Scenario& self) { return self.replicas; })
      .def_prop_ro("steps", [](const Scenario& self) { return self.steps; })
      .def("directory", &initial_directory, "The state before the first step.")
      .def("dump", dumped, "format"_a = "text",
           R"(Plans all steps, and gives them as "text", "json", "dot", "trace" or "svg".)")
      .def("_repr_svg_", [dumped](const Scenario& self) { return dumped(self, "svg"); });
}

}  // namespace

void bind_scenarios(nb::module_& module) {
  bind_scenario(module);
  const auto generate = [](std::uint64_t seed, std::string_view kind, std::uint32_t max_replicas,
                           std::uint32_t max_steps, bool with_options, Index scale) {
    return testing::generate(
        seed, {read_keyword<testing::Kind>(kind), max_replicas, max_steps, with_options, scale});
  };
  const testing::GenerateOptions defaults;
  module.def("generate", generate, "seed"_a, "kind"_a = "line", nb::kw_only(),
             "max_replicas"_a = defaults.max_replicas, "max_steps"_a = defaults.max_steps,
             "with_options"_a = defaults.with_options, "scale"_a = defaults.scale,
             R"(A small random scenario of kind "line", "box", "route" or "tensor".)");

  const auto shrink = [](const Scenario& scenario, const std::function<bool(Scenario)>& fails) {
    return testing::shrink(scenario, fails);
  };
  module.def("shrink", shrink, "scenario"_a, "fails"_a,
             "Simplifies a scenario for as long as `fails` stays true.");
  module.def("find_fault", &find_fault, "scenario"_a, "planner"_a = nb::none(),
             R"(Runs a scenario on real bytes, and says what went wrong first, or None.

`planner(directory, request, options)` returns a `Schedule` for each step, which is verified
and then run. By default our planner plans them. A step that ours refuses ends the scenario.)");
}

}  // namespace copyplan::python

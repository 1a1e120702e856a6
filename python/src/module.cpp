#include "module.hpp"

#include "casters.hpp"
#include "copyplan/planner/error.hpp"

namespace copyplan::python {
namespace {

void translate(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const char* const name =
        error.code == ErrorCode::invalid_argument ? "InvalidArgument" : "Error";
    const nb::object type = nb::module_::import_("copyplan.errors").attr(name);
    const nb::object raised = type(error.what(), to_string(error.code), error.range,
                                   error.least_copies, error.least_ranges);
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

}  // namespace
}  // namespace copyplan::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace copyplan::python;
  nb::register_exception_translator(&translate);
  module.def("version", [] { return COPYPLAN_VERSION; });
  bind_copy(module);
  bind_planner(module);
  bind_scenarios(module);
  bind_reshard(module);
}

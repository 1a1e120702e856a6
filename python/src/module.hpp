#pragma once

#include <nanobind/nanobind.h>

namespace copyplan::python {

namespace nb = nanobind;

void bind_copy(nb::module_& module);
void bind_reshard(nb::module_& module);
void bind_planner(nb::module_& module);
void bind_scenarios(nb::module_& module);

/// An argument that its function converts by itself, with a type's name for the stubs.
#define COPYPLAN_ARGUMENT(Class, name)                               \
  struct Class : nb::object {                                        \
    NB_OBJECT_DEFAULT(Class, object, name, copyplan::python::is_any) \
  }
inline bool is_any(nb::handle /*object*/) { return true; }

/// Whether it stands for several things, where one would do.
inline bool is_list(nb::handle object) {
  return nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object);
}

}  // namespace copyplan::python

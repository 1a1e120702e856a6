#include "copyplan/planner/verify.hpp"
#include "module.hpp"
#include "planned.hpp"

namespace copyplan::python {
namespace {

using namespace nb::literals;

COPYPLAN_ARGUMENT(Records, "copyplan.types.Records");

std::size_t place_of(const Planned& self, std::int64_t index) {
  const auto size = static_cast<std::int64_t>(self.schedule.size());
  if (index < -size || index >= size) throw nb::index_error("the schedule has no such copy");
  return static_cast<std::size_t>(index < 0 ? index + size : index);
}

// It may be wrong in any way that `verify` would name.
std::size_t add(Planned& self, ReplicaId from, ReplicaId to, const Box& range,
                const std::vector<std::uint32_t>& after, std::uint32_t round) {
  const Layout& source = self.directory().layout(from);
  const Layout& target = self.directory().layout(to);
  if (range.rank() != source.window().rank()) {
    detail::invalid("the range ", range, " does not have the array's dimensions");
  }
  const Strided shape = strided(range, source, target);
  self.schedule.add({from, to, range, source.offset(range), target.offset(range), shape.bytes(),
                     shape.dims(), round},
                    after);
  return self.schedule.size() - 1;
}

Records to_numpy(const Planned& self) {
  const std::size_t rank = self.directory().shape().rank();
  std::vector<std::int64_t> values;
  values.reserve(self.schedule.size() * (2 * rank + 6));
  const auto put = [&](Index value) { values.push_back(static_cast<std::int64_t>(value)); };
  for (const Copy& copy : self.schedule) {
    put(copy.from);
    put(copy.to);
    for (std::size_t axis = 0; axis < rank; ++axis) put(copy.range[axis].begin);
    for (std::size_t axis = 0; axis < rank; ++axis) put(copy.range[axis].end);
    for (const Index value : {copy.from_offset, copy.to_offset, copy.bytes}) put(value);
    put(copy.round);
  }
  return nb::borrow<Records>(record_array(std::move(values), {{"src", 0},
                                                              {"dst", 0},
                                                              {"begin", rank},
                                                              {"end", rank},
                                                              {"src_offset", 0},
                                                              {"dst_offset", 0},
                                                              {"bytes", 0},
                                                              {"round", 0}}));
}

// Once it is committed, the state before it is taken to lack all that it copies.
std::string dumped(const Planned& self, std::string_view format) {
  std::optional<Directory> before;
  if (self.is_committed) {
    before = self.directory();
    for (const CopyGroup& group : self.schedule.groups())
      before->mark_valid(group.from, group.boxes);
    for (const CopyGroup& group : self.schedule.groups()) before->discard(group.to, group.boxes);
  }
  return written_by([&](std::ostream& out) {
    dump(before ? *before : self.directory(), self.step, self.schedule,
         read_keyword<Format>(format), out);
  });
}

void bind_copy_value(nb::module_& module) {
  const auto text = [](const Copy& copy) {
    return detail::text("<Copy of ", copy.range, " from ", copy.from, " to ", copy.to, '>');
  };
  nb::class_<Copy>(module, "Copy", "One range, from one replica to another. Offsets are in bytes.")
      .def_ro("src", &Copy::from)
      .def_ro("dst", &Copy::to)
      .def_ro("range", &Copy::range)
      .def_ro("src_offset", &Copy::from_offset)
      .def_ro("dst_offset", &Copy::to_offset)
      .def_ro("bytes", &Copy::bytes)
      .def_ro("dims", &Copy::dims)
      .def_ro("round", &Copy::round)
      .def("__repr__", text);
}

void bind_verify(nb::module_& module) {
  nb::class_<Violation>(module, "Violation", "The first rule that a schedule breaks.")
      .def_prop_ro("rule", [](const Violation& self) { return to_string(self.rule); })
      .def_ro("copy", &Violation::copy)
      .def_ro("message", &Violation::message)
      .def("__repr__", [](const Violation& self) { return "<Violation: " + self.message + '>'; });
  const auto check = [](const Planned& self) {
    if (self.is_committed) detail::invalid("a schedule is verified before it is committed");
    return verify(self.directory(), std::span(self.step.requests), self.step.options,
                  self.schedule);
  };
  module.def("verify", check, "schedule"_a,
             "The first rule that a schedule breaks in its directory's present state, or None.");
}

}  // namespace

void bind_schedule(nb::module_& module) {
  bind_copy_value(module);
  const auto make = [](Planned* self, nb::pointer_and_handle<Directory> directory,
                       const Requests& requests, const std::optional<Options>& options) {
    new (self) Planned{nb::borrow(directory.h), step_of(requests, options)};
  };
  const auto after = [](const Planned& self, std::int64_t index) {
    const std::span waits = self.schedule.after(place_of(self, index));
    return std::vector(waits.begin(), waits.end());
  };
  const auto copies = [](const Planned& self) {
    const nb::object list = nb::cast(std::vector(self.schedule.begin(), self.schedule.end()));
    return nb::typed<nb::iterator, Copy>(nb::iter(list));
  };
  const auto text = [](const Planned& self) {
    return detail::text("<Schedule of ", self.schedule.size(), " copies, ", self.schedule.bytes(),
                        " bytes>");
  };
  nb::class_<Planned>(module, "Schedule", R"(The copies of one step, in an order that is safe.

The constructor begins an empty schedule of your own, for `add` and `verify`.)")
      .def("__init__", make, "directory"_a, "request"_a, "options"_a = nb::none())
      .def("add", &add, "src"_a, "dst"_a, "range"_a, "after"_a = nb::tuple(), "round"_a = 0,
           "Appends a copy, and returns its index. No directory will commit the schedule.")
      .def("__len__", [](const Planned& self) { return self.schedule.size(); })
      .def("__getitem__", [](const Planned& self,
                             std::int64_t index) { return self.schedule[place_of(self, index)]; })
      .def("__iter__", copies)
      .def("after", after, "index"_a, "The copies that one waits for, besides earlier rounds.")
      .def_prop_ro("bytes", [](const Planned& self) { return self.schedule.bytes(); })
      .def_prop_ro("rounds", [](const Planned& self) { return self.schedule.rounds(); })
      .def_prop_ro("is_flat", [](const Planned& self) { return self.schedule.is_flat(); })
      .def_prop_ro("cost_ns", [](const Planned& self) { return self.schedule.cost_ns(); })
      .def_prop_ro("finish_ns", [](const Planned& self) { return self.schedule.finish_ns(); })
      .def_prop_ro("optimal", [](const Planned& self) { return self.schedule.optimal(); })
      .def("to_numpy", &to_numpy,
           "Records of src, dst, begin, end, src_offset, dst_offset, bytes and round.")
      .def("dump", &dumped, "format"_a = "text", R"(As "text", "json", "dot", "trace" or "svg".)")
      .def("_repr_svg_", [](const Planned& self) { return dumped(self, "svg"); })
      .def("__repr__", text);
  bind_verify(module);
}

}  // namespace copyplan::python

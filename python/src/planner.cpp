// The directory, and the values that describe replicas and requests.

#include <nanobind/stl/tuple.h>

#include "module.hpp"
#include "planned.hpp"

namespace copyplan::python {
namespace {

using namespace nb::literals;
using Word = std::string_view;

void bind_topology(nb::module_& module) {
  using LinkTuple = std::tuple<std::string, std::string, double, double>;
  using GroupTuple = std::tuple<std::vector<std::string>, double, double>;
  const auto make = [](Topology* self, const std::optional<std::vector<LinkTuple>>& listed,
                       const std::vector<GroupTuple>& grouped) {
    std::vector<Link> links;
    for (const auto& [from, to, latency_ns, gb_per_s] : listed.value_or(std::vector<LinkTuple>())) {
      links.push_back({read_memory(from), read_memory(to), latency_ns, gb_per_s});
    }
    std::vector<MemoryGroup> groups;
    for (const auto& [names, latency_ns, gb_per_s] : grouped) {
      groups.push_back({{}, latency_ns, gb_per_s});
      for (const std::string& name : names) groups.back().memories.push_back(read_memory(name));
    }
    if (!groups.empty()) {
      new (self) Topology(Topology::of_groups(std::move(groups), links));
    } else {
      new (self) Topology(listed ? Topology(links) : Topology());
    }
  };
  const auto link = [](const Topology& self, Word from, Word to) {
    const std::optional<Link> found = self.link(read_memory(from), read_memory(to));
    return found ? std::optional(std::pair(found->latency_ns, found->gb_per_s)) : std::nullopt;
  };
  nb::class_<Topology>(module, "Topology", R"(Which memories can copy to which, and at what cost.

A link is `(from, to, latency_ns, gb_per_s)`, and a group is `(memories, latency_ns, gb_per_s)`.
With neither, every pair of memories is linked at default costs.)")
      .def("__init__", make, "links"_a = nb::none(), "groups"_a = nb::tuple())
      .def("link", link, "src"_a, "dst"_a, "The latency and bandwidth, if there is a link.");
}

void bind_replica(nb::module_& module) {
  const auto make = [](Replica* self, const std::string& name, Word memory,
                       const std::optional<Box>& window, const Ranges& valid,
                       const std::vector<Index>& strides) {
    new (self) Replica{name, read_memory(memory), window.value_or(Box()), valid, {}, {strides}};
  };
  const auto window = [](const Replica& self) {
    return self.window.rank() > 0 ? std::optional(self.window) : std::nullopt;
  };
  nb::class_<Replica>(module, "Replica", R"(One window of an array, stored in one memory.

By default the window is the whole array, and dense. `strides` are in bytes.)")
      .def("__init__", make, "name"_a = "", "memory"_a = "host", nb::kw_only(),
           "window"_a = nb::none(), "valid"_a = nb::tuple(), "strides"_a = nb::tuple())
      .def_ro("name", &Replica::name)
      .def_prop_ro("memory", [](const Replica& self) { return to_string(self.memory); })
      .def_prop_ro("window", window)
      .def_ro("valid", &Replica::valid);
}

void bind_request(nb::module_& module) {
  const auto make = [](Request* self, ReplicaId replica, const Ranges& ranges, Word op,
                       ReplicaId to) {
    new (self) Request{replica, ranges, read_keyword<Operation>(op), to};
  };
  nb::class_<Request>(module, "Request", R"(What one replica is to do with some ranges.

`op` is "read", "write", "overwrite", "evict" or "discard". An evict saves to `to`.)")
      .def("__init__", make, "replica"_a, "ranges"_a, "op"_a = "read", "to"_a = 0)
      .def_ro("replica", &Request::replica)
      .def_ro("ranges", &Request::ranges)
      .def_prop_ro("op", [](const Request& self) { return keyword_of(self.op); })
      .def_ro("to", &Request::to);
}

template <auto Member>
std::optional<Index> cap_of(const Options& options) {
  return options.*Member == kNoCap ? std::nullopt : std::optional(options.*Member);
}

template <auto Member>
Word word_of(const Options& options) {
  return keyword_of(options.*Member);
}

void bind_options(nb::module_& module) {
  using Cap = std::optional<Index>;
  const auto make = [](Options* self, Word goal, Cap max_ranges, Cap max_copies, Cap max_copy_bytes,
                       Word overflow, bool overfetch, const Ranges& keep, Word uninitialized,
                       const std::optional<std::vector<ReplicaId>>& sources) {
    new (self) Options{.goal = read_keyword<Goal>(goal),
                       .max_ranges = max_ranges.value_or(kNoCap),
                       .max_copies = max_copies.value_or(kNoCap),
                       .max_copy_bytes = max_copy_bytes.value_or(kNoCap),
                       .overflow = read_keyword<Overflow>(overflow),
                       .overfetch = overfetch,
                       .keep = keep,
                       .uninitialized = read_keyword<Uninitialized>(uninitialized),
                       .sources = sources};
  };
  nb::class_<Options>(module, "Options", "The goal and caps of a plan, as in a scenario file.")
      .def("__init__", make, nb::kw_only(), "goal"_a = "bytes", "max_ranges"_a = nb::none(),
           "max_copies"_a = nb::none(), "max_copy_bytes"_a = nb::none(), "overflow"_a = "refuse",
           "overfetch"_a = false, "keep"_a = nb::tuple(), "uninitialized"_a = "refuse",
           "sources"_a = nb::none())
      .def_prop_ro("goal", &word_of<&Options::goal>)
      .def_prop_ro("max_ranges", &cap_of<&Options::max_ranges>)
      .def_prop_ro("max_copies", &cap_of<&Options::max_copies>)
      .def_prop_ro("max_copy_bytes", &cap_of<&Options::max_copy_bytes>)
      .def_prop_ro("overflow", &word_of<&Options::overflow>)
      .def_ro("overfetch", &Options::overfetch)
      .def_ro("keep", &Options::keep)
      .def_prop_ro("uninitialized", &word_of<&Options::uninitialized>)
      .def_ro("sources", &Options::sources);
}

Planned plan(nb::pointer_and_handle<Directory> self, const Requests& requests,
             const std::optional<Options>& options) {
  static Planner planner;  // The GIL guards it.
  Planned planned{nb::borrow(self.h), step_of(requests, options)};
  plan_step(planner, *self.p, planned.step, planned.schedule);
  return planned;
}

void bind_changes(nb::class_<Directory>& type) {
  const auto commit = [](Directory& self, Planned& planned) {
    self.commit(planned.schedule);
    planned.is_committed = true;
  };
  const auto retract = [](Directory& self, Planned& planned) {
    self.retract(planned.schedule);
    planned.is_committed = false;
  };
  const auto resize = [](Directory& self, ReplicaId id, const Box& window,
                         const std::vector<Index>& strides) {
    self.set_layout(id, layout_of(self.shape(), {.window = window, .strides = {strides}}));
  };
  type.def("add_replica", &Directory::add_replica, "replica"_a, "Returns the lowest free id.")
      .def("drop", &Directory::drop, "replica"_a, "Refused if elements would be lost.")
      .def("resize", resize, "replica"_a, "window"_a, "strides"_a = nb::tuple(),
           "Gives a replica another layout. Refused if elements would be lost.")
      .def("plan", &plan, "request"_a, "options"_a = nb::none(),
           "Plans one request, or a list of reads together. It changes nothing.")
      .def("commit", commit, "schedule"_a, "Records a schedule's effect, before any byte moves.")
      .def("retract", retract, "schedule"_a, "Takes back a schedule whose copies failed.")
      .def("overwrite", &Directory::overwrite, "replica"_a, "ranges"_a,
           "Afterwards the replica alone holds the ranges.")
      .def("discard", &Directory::discard, "replica"_a, "ranges"_a,
           "Afterwards the replica does not hold the ranges.")
      .def("mark_valid", &Directory::mark_valid, "replica"_a, "ranges"_a,
           "Records that the replica holds the ranges too, by copies of your own.")
      .def("start_recording", &Directory::start_recording, "Keeps all changes from now on.")
      .def("stop_recording", &Directory::stop_recording, "Forgets what was recorded.");
}

void bind_tags(nb::module_& module, nb::class_<Directory>& type) {
  const auto listed = [](std::span<const Tag> tags) {
    return std::vector(tags.begin(), tags.end());
  };
  const auto of_copy = [listed](const Dependencies& self, std::size_t index) {
    return listed(self.of_copy(index));
  };
  const auto of_access = [listed](const Dependencies& self, ReplicaId id) {
    return listed(self.of_access(id));
  };
  nb::class_<Dependencies>(module, "Dependencies",
                           "The earlier tags that a step's work must follow.")
      .def("of_copy", of_copy, "index"_a, "For one copy of the schedule.")
      .def("of_access", of_access, "replica"_a, "For the work on a replica's requested ranges.");

  const auto commit = [](Directory& self, Planned& planned, Tag tag) {
    Dependencies found;
    self.commit(planned.schedule, tag, found);
    planned.is_committed = true;
    return found;
  };
  const auto find = [](const Directory& self, const Planned& planned) {
    Dependencies found;
    self.find_dependencies(planned.schedule, found);
    return found;
  };
  const auto cut = [](const Directory& self, const Planned& planned) {
    return Planned{planned.owner, planned.step, self.cut_at_producers(planned.schedule)};
  };
  type.def("commit", commit, "schedule"_a, "tag"_a,
           "The same, and later steps will follow this tag until it is retired.")
      .def("find_dependencies", find, "schedule"_a, "What a commit with a tag would return.")
      .def("cut_at_producers", cut, "schedule"_a,
           "The schedule, with each copy cut wherever the tag that wrote its source changes.")
      .def("retire", &Directory::retire, "tag"_a, "Says that a tag's work has finished.")
      .def("retire_through", &Directory::retire_through, "tag"_a,
           "The same for all tags up to it.");
}

void bind_queries(nb::class_<Directory>& type) {
  const auto strides = [](const Directory& self, ReplicaId id) {
    const Strides bytes = self.layout(id).strides();
    return std::vector(bytes.begin(), bytes.end());
  };
  const auto cells = [](const Directory& self, const Box& box) {
    std::vector<std::pair<Box, std::vector<ReplicaId>>> found;
    self.for_each_cell(box, [&](const Box& cell, std::span<const ReplicaId> holders) {
      found.emplace_back(cell, std::vector(holders.begin(), holders.end()));
    });
    return found;
  };
  type.def_prop_ro("shape", [](const Directory& self) { return extents_of(self.shape()); })
      .def_prop_ro("element_bytes",
                   [](const Directory& self) { return self.shape().element_bytes(); })
      .def_prop_ro("topology", [](const Directory& self) { return self.topology(); })
      .def("replicas", &Directory::replicas, "The ids in use.")
      .def("name", &Directory::name, "replica"_a)
      .def(
          "memory", [](const Directory& self, ReplicaId id) { return to_string(self.memory(id)); },
          "replica"_a)
      .def("window", &Directory::window, "replica"_a)
      .def("strides", strides, "replica"_a, "The bytes between neighbours along each axis.")
      .def(
          "valid",
          [](const Directory& self, ReplicaId id) { return Ranges(self.valid_region(id)); },
          "replica"_a, "What the replica holds, as disjoint ranges.")
      .def("holds", &Directory::holds, "replica"_a, "ranges"_a, "Whether it holds all of them.")
      .def("holders", &Directory::holders, "range"_a, "The replicas that hold all of the range.")
      .def("cells", cells, "range"_a, "Cuts a range into parts with constant holders.")
      .def("recording", &Directory::recording, "What was recorded, as a scenario.")
      .def("__copy__", [](const Directory& self) { return self; });
}

}  // namespace

void bind_planner(nb::module_& module) {
  bind_topology(module);
  bind_replica(module);
  bind_request(module);
  bind_options(module);
  const auto make = [](Directory* self, const std::vector<Index>& shape, Index element_bytes,
                       const std::optional<Topology>& topology) {
    new (self) Directory(Shape(shape, element_bytes), topology.value_or(Topology()));
  };
  nb::class_<Directory> directory(module, "Directory", "Who holds what of one array.");
  directory.def("__init__", make, "shape"_a, "element_bytes"_a, "topology"_a = nb::none());
  bind_changes(directory);
  bind_tags(module, directory);
  bind_queries(directory);
  bind_schedule(module);
}

}  // namespace copyplan::python

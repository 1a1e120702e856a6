#include <fmt/ranges.h>

#include "copyplan/dryrun/scenario_file.hpp"
#include "dumps/output.hpp"
#include "input/document.hpp"
#include "keywords.hpp"

namespace copyplan {
namespace {

using detail::json_string;
using detail::keyword;

// Leaves out whatever has its default value.
class ScenarioWriter {
 public:
  ScenarioWriter(const Scenario& scenario, std::ostream& stream)
      : scenario_(scenario), out_(stream) {
    for (const Replica& replica : scenario.replicas) names_.push_back(replica.name);
    names_ = detail::distinct_names(names_);
    for (std::string& name : names_) name = json_string(name);
  }

  void write() {
    std::vector<Index> extents;
    for (std::size_t axis = 0; axis < shape().rank(); ++axis)
      extents.push_back(shape().whole()[axis].end);
    out_("{{\n  \"version\": {},\n", kFileVersion);
    if (!scenario_.note.empty()) out_("  \"note\": {},\n", json_string(scenario_.note));
    out_(R"(  "array": {{"shape": [{}], "element_bytes": {}}})", fmt::join(extents, ", "),
         shape().element_bytes());
    write_list("replicas", scenario_.replicas,
               [&, id = std::size_t{0}](const Replica& replica) mutable {
                 out_("\"name\": {}", names_[id++]);
                 write_placement(replica);
               });
    if (!scenario_.topology.is_default()) {
      write_list("links", scenario_.topology.links(),
                 [&](const Link& link) { out_("{}", link_members(link)); });
    }
    if (!scenario_.topology.groups().empty()) {
      write_list("groups", scenario_.topology.groups(),
                 [&](const MemoryGroup& group) { write_group(group); });
    }
    write_list("steps", scenario_.steps, [&](const Step& step) { write_step(step); });
    out_("\n}}\n");
    out_.flush();
  }

  static std::string link_members(const Link& link) {
    return fmt::format(R"("from": "{}", "to": "{}", "latency_ns": {}, "gb_per_s": {})",
                       to_string(link.from), to_string(link.to), link.latency_ns, link.gb_per_s);
  }

 private:
  [[nodiscard]] const Shape& shape() const { return scenario_.shape; }

  void write_list(std::string_view key, const auto& items, auto write_members) {
    out_(",\n  \"{}\": [", key);
    for (std::string_view separator; const auto& item : items) {
      out_("{}\n    {{", std::exchange(separator, ","));
      write_members(item);
      out_("}}");
    }
    out_("\n  ]");
  }

  void write_group(const MemoryGroup& group) {
    const auto is_gap = [](Memory one, Memory next) {
      return one.is_gpu != next.is_gpu || next == host() ||
             next.number != std::uint64_t{one.number} + 1;
    };
    std::vector<std::string> runs;
    const auto end = group.memories.end();
    for (auto first = group.memories.begin(); first != end;) {
      const auto last = std::min(std::adjacent_find(first, end, is_gap), end - 1);
      const std::string tail = first == last ? "" : fmt::format("-{}", last->number);
      runs.push_back(json_string(to_string(*first) + tail));
      first = last + 1;
    }
    out_(R"("memories": [{}], "latency_ns": {}, "gb_per_s": {})", fmt::join(runs, ", "),
         group.latency_ns, group.gb_per_s);
  }

  void write_placement(const Replica& replica) {
    const Layout layout = layout_of(shape(), replica);
    out_(R"(, "memory": "{}")", to_string(replica.memory));
    if (layout.window() != shape().whole()) {
      out_(", \"window\": ");
      out_.range(layout.window());
    }
    if (!layout.window().empty() && layout != Layout(shape(), replica.window))
      write_strides(layout);
    out_(", \"valid\": ");
    out_.ranges(replica.valid);
  }

  // A pitch is the strides of all axes but the last.
  void write_strides(const Layout& layout) {
    const Strides strides = layout.strides();
    if (strides.size() <= 3 && layout.is_pitched()) {
      out_(", \"pitch\": [{}]", fmt::join(strides.begin(), strides.end() - 1, ", "));
    } else {
      out_(", \"strides\": [{}]", fmt::join(strides, ", "));
    }
  }

  void write_request(const Request& request) {
    out_(R"("op": "{}", "replica": {}, "ranges": )", keyword(request.op),
         names_.at(request.replica));
    out_.ranges(request.ranges);
    if (request.op == Operation::evict) out_(", \"to\": {}", names_.at(request.to));
  }

  void write_options(const Options& options) {
    const Options defaults;
    std::vector<std::string> members;
    const auto word = [&](std::string_view key, auto member) {
      if (options.*member != defaults.*member)
        members.push_back(fmt::format(R"("{}": "{}")", key, keyword(options.*member)));
    };
    const auto value = [&](std::string_view key, auto member) {
      if (options.*member != defaults.*member)
        members.push_back(fmt::format(R"("{}": {})", key, options.*member));
    };
    word("goal", &Options::goal);
    value("max_ranges", &Options::max_ranges);
    value("max_copies", &Options::max_copies);
    value("max_copy_bytes", &Options::max_copy_bytes);
    word("overflow", &Options::overflow);
    value("overfetch", &Options::overfetch);
    word("uninitialized", &Options::uninitialized);
    if (options.sources) {
      std::vector<std::string_view> sources;
      for (const ReplicaId id : *options.sources) sources.emplace_back(names_.at(id));
      members.push_back(fmt::format(R"("sources": [{}])", fmt::join(sources, ", ")));
    }
    bool keeps = false;
    options.keep.for_each([&](const Box& /*box*/) { keeps = true; });
    if (keeps) members.emplace_back("\"keep\": ");
    if (members.empty()) return;
    out_(", \"options\": {{{}", fmt::join(members, ", "));
    if (keeps) out_.ranges(options.keep);
    out_("}}");
  }

  void write_step(const Step& step) {
    if (step.placed) {
      out_(R"("op": "place", "replica": {})", names_.at(step.requests.at(0).replica));
      return write_placement(*step.placed);
    }
    if (step.together) {
      out_("\"together\": [");
      for (std::string_view separator; const Request& read : step.requests) {
        out_("{}\n      {{", std::exchange(separator, ","));
        write_request(read);
        out_("}}");
      }
      out_("\n    ]");
    } else {
      write_request(step.requests.at(0));
    }
    write_options(step.options);
    if (!step.retire.empty()) out_(", \"retire\": [{}]", fmt::join(step.retire, ", "));
    if (step.tag) out_(", \"tag\": {}", *step.tag);
    if (step.cut_at_producers) out_(", \"cut_at_producers\": true");
  }

  const Scenario& scenario_;
  detail::Output out_;
  std::vector<std::string> names_;
};

}  // namespace

void write_scenario(const Scenario& scenario, std::ostream& out) {
  ScenarioWriter(scenario, out).write();
}

void write_links(std::span<const Link> links, std::ostream& out) {
  detail::Output output(out);
  output("{{\n  \"links\": [");
  for (std::string_view separator; const Link& link : links) {
    output("{}\n    {{{}}}", std::exchange(separator, ","), ScenarioWriter::link_members(link));
  }
  output("\n  ]\n}}\n");
  output.flush();
}

}  // namespace copyplan

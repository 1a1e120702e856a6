#include <set>

#include "common/checks.hpp"
#include "dumps/writer.hpp"

namespace copyplan {
namespace {

std::unique_ptr<detail::Writer> make_writer(Format format, detail::Output& out,
                                            detail::Names names) {
  constexpr std::array kMakers{detail::text_writer, detail::json_writer, detail::dot_writer,
                               detail::trace_writer, detail::svg_writer};
  return kMakers.at(static_cast<std::size_t>(format))(out,
                                                      detail::distinct_names(std::move(names)));
}

// The writers index by replicas and ranges, and the schedule may be anyone's.
void check_belongs(const Directory& directory, const Step& step, const Schedule& schedule) {
  const auto check = [&](ReplicaId id, const Box& box) {
    detail::admit(box, directory.window(id),
                  [&] { return detail::text("the window of replica ", id); });
  };
  if (step.requests.empty() && !step.together) detail::invalid("the step has no request");
  for (const Request& request : step.requests) {
    static_cast<void>(directory.window(request.replica));
    if (request.op == Operation::evict) static_cast<void>(directory.window(request.to));
    request.ranges.for_each([&](const Box& box) { check(request.replica, box); });
  }
  for (const CopyGroup& group : schedule.groups()) {
    for (const Box& box : group.boxes) {
      check(group.from, box);
      check(group.to, box);
    }
  }
}

}  // namespace

std::vector<std::string> detail::distinct_names(std::vector<std::string> names) {
  const std::set<std::string> given(names.begin(), names.end());
  std::set<std::string> taken;
  for (std::size_t id = 0; id < names.size(); ++id) {
    std::string& name = names[id];
    if (!name.empty() && taken.insert(name).second) continue;
    name = fmt::format("{}#{}", name, id);
    while (given.contains(name) || !taken.insert(name).second) name += '\'';
  }
  return names;
}

std::optional<Refusal> dump(const Scenario& scenario, Format format, std::ostream& out,
                            const Progress& progress) {
  detail::Names names;
  for (const Replica& replica : scenario.replicas) names.push_back(replica.name);
  detail::Output output(out);
  const auto writer = make_writer(format, output, std::move(names));
  const Outcome outcome =
      play(scenario, [&](std::size_t index, const Directory& before, const Schedule& schedule) {
        writer->step(index, scenario.steps[index], before, schedule);
        if (progress) progress(index + 1);
      });
  writer->finish(outcome.directory, outcome.refusal);
  output.flush();
  return outcome.refusal;
}

void dump(const Directory& directory, const Step& step, const Schedule& schedule, Format format,
          std::ostream& out) {
  check_belongs(directory, step, schedule);
  detail::Names names;
  for (const ReplicaId id : directory.replicas()) {
    names.resize(id);
    names.push_back(directory.name(id));
  }
  detail::Output output(out);
  const auto writer = make_writer(format, output, std::move(names));
  writer->step(0, step, directory, schedule);
  writer->finish(directory, std::nullopt);
  output.flush();
}

}  // namespace copyplan

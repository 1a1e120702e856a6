#include <fmt/ranges.h>

#include "copyplan/dryrun/finish.hpp"
#include "copyplan/dryrun/scenario_file.hpp"
#include "dumps/writer.hpp"
#include "input/document.hpp"

namespace copyplan::detail {
namespace {

class JsonWriter final : public Writer {
 public:
  JsonWriter(Output& out, const Names& names) : Writer(out, names) {
    for (std::string& name : names_) name = json_string(name);
    out_("{{\n  \"version\": {},\n  \"steps\": [", kFileVersion);
  }

  void step(std::size_t index, const Step& step, const Directory& before,
            const Schedule& schedule) override {
    out_(R"({}    {{"optimal": {}, "bytes": {}, "cost_ns": {:.3f}, "finish_ns": {:.3f}, )",
         index == 0 ? "\n" : ",\n", schedule.optimal(), schedule.bytes(), schedule.cost_ns(),
         schedule.finish_ns());
    if (step.together && !schedule.empty()) {
      const Timing timing = timing_of(before, schedule);
      out_(R"("finish_bound_ns": {:.3f}, "busiest": {{"memory": "{}", "{}_ns": {:.3f}}}, )",
           finish_bound_ns(before, step), to_string(timing.busiest),
           timing.is_sender ? "sending" : "receiving", timing.busy_ns);
    }
    if (step.tag) write_accesses(step, before, schedule);
    out_(R"("copies": [)");
    for (std::size_t i = 0; const Copy& copy : schedule) {
      out_.fast(FMT_COMPILE(R"({}      {{"from": {}, "to": {}, "range": )"), i == 0 ? "\n" : ",\n",
                names_[copy.from], names_[copy.to]);
      out_.range(copy.range);
      out_.fast(FMT_COMPILE(R"(, "from_offset": {}, "to_offset": {}, "bytes": {}, "dims": {}, )"
                            R"("after": [)"),
                copy.from_offset, copy.to_offset, copy.bytes, copy.dims);
      if (!schedule.after(i).empty()) out_("{}", fmt::join(schedule.after(i), ", "));
      if (step.tag) out_(R"(], "follows": [{})", fmt::join(dependencies_.of_copy(i), ", "));
      out_.fast(FMT_COMPILE(R"(], "round": {}}})"), copy.round);
      ++i;
    }
    out_("{}]}}", schedule.empty() ? "" : "\n    ");
  }

  void finish(const Directory& last, const std::optional<Refusal>& refusal) override {
    out_("\n  ],\n  \"replicas\": [");
    const std::vector<Replica> replicas = last.snapshot();
    std::string_view separator = "\n";
    for (const ReplicaId id : last.replicas()) {
      out_(R"({}    {{"name": {}, "valid": )", std::exchange(separator, ",\n"), names_[id]);
      out_.ranges(replicas[id].valid);
      out_("}}");
    }
    out_("\n  ]");
    if (refusal) write_error(*refusal);
    out_("\n}}\n");
  }

 private:
  void write_accesses(const Step& step, const Directory& before, const Schedule& schedule) {
    before.find_dependencies(schedule, dependencies_);
    out_(R"("tag": {}, "accesses": [)", *step.tag);
    for (std::string_view separator; const Request& request : step.requests) {
      out_(R"({}{{"replica": {}, "follows": [{}]}})", std::exchange(separator, ", "),
           names_[request.replica], fmt::join(dependencies_.of_access(request.replica), ", "));
    }
    out_("], ");
  }

  void write_error(const Refusal& refusal) {
    const Error& error = refusal.error;
    out_(",\n  \"error\": {{\"code\": \"{}\", \"step\": {}, \"message\": {}", to_string(error.code),
         refusal.step, json_string(error.what()));
    if (error.range) {
      out_(", \"range\": ");
      out_.range(*error.range);
    }
    if (error.code == ErrorCode::cap_exceeded) {
      out_(R"(, "least_copies": {}, "least_ranges": {})", error.least_copies, error.least_ranges);
    }
    out_("}}");
  }

  Dependencies dependencies_;
};

}  // namespace

std::unique_ptr<Writer> json_writer(Output& out, const Names& names) {
  return std::make_unique<JsonWriter>(out, names);
}

}  // namespace copyplan::detail

#include "copyplan/dryrun/judge.hpp"

#include "copyplan/dryrun/readable.hpp"
#include "copyplan/planner/verify.hpp"
#include "input/fields.hpp"
#include "link_cost.hpp"

namespace copyplan {
namespace {

using detail::Field;

class Judge {
 public:
  explicit Judge(const Scenario& scenario)
      : scenario_(scenario), directory_(initial_directory(scenario)) {
    for (const Replica& replica : scenario.replicas)
      names_.emplace(replica.name, static_cast<ReplicaId>(names_.size()));
  }

  Verdict run(const Field& top) {
    detail::check_version(top);
    const Field steps = top.required("steps");
    if (steps.list_size() > scenario_.steps.size()) {
      steps.reject(fmt::format("the scenario has only {} steps", scenario_.steps.size()));
    }
    steps.for_each([&](const Field& step) {
      if (!verdict_.fault) judge_step(read_schedule(step));
    });
    if (!verdict_.fault && verdict_.steps.size() < scenario_.steps.size())
      judge_refusal(top.optional("error"));
    if (const auto replicas = top.optional("replicas"); replicas && !verdict_.fault) {
      const std::vector<Replica> actual = directory_.snapshot();
      replicas->for_each([&](const Field& replica) { judge_state(replica, actual); });
    }
    return std::move(verdict_);
  }

 private:
  [[nodiscard]] const Step& next_step() const { return scenario_.steps[verdict_.steps.size()]; }

  static std::uint32_t small_number(const Field& field) {
    if (field.whole() > kMaxCopies) field.reject("the number is too large");
    return static_cast<std::uint32_t>(field.whole());
  }

  [[nodiscard]] Schedule read_schedule(const Field& step) const {
    Schedule schedule;
    std::vector<std::uint32_t> after;
    step.required("copies").for_each([&](const Field& field) {
      Copy copy{detail::read_replica_name(field.required("from"), names_),
                detail::read_replica_name(field.required("to"), names_),
                detail::read_box(field.required("range"), scenario_.shape.rank())};
      const Layout& from = directory_.layout(copy.from);
      const Layout& to = directory_.layout(copy.to);
      const auto given_or = [&](std::string_view key, std::uint64_t right) {
        const std::optional<Field> given = field.optional(key);
        return given ? given->whole() : right;
      };
      const Strided extent = strided(copy.range, from, to);
      copy.from_offset = given_or("from_offset", from.offset(copy.range));
      copy.to_offset = given_or("to_offset", to.offset(copy.range));
      copy.bytes = given_or("bytes", extent.bytes());
      copy.dims = static_cast<std::uint32_t>(
          std::min<std::uint64_t>(given_or("dims", extent.dims()), kMaxRank + 1));
      if (const auto round = field.optional("round")) copy.round = small_number(*round);
      after.clear();
      if (const auto waits = field.optional("after"))
        waits->for_each([&](const Field& wait) { after.push_back(small_number(wait)); });
      schedule.add(copy, after);
    });
    return schedule;
  }

  [[nodiscard]] Totals totals_of(const Schedule& schedule) const {
    Totals totals{schedule.size()};
    for (const Copy& copy : schedule) {
      totals.bytes += static_cast<double>(copy.bytes);
      totals.cost_ns += detail::cost_of(directory_, copy);
    }
    totals.timing = timing_of(directory_, schedule);
    return totals;
  }

  std::optional<Totals> our_totals() {
    try {
      plan_step(planner_, directory_, next_step(), ours_);
      return totals_of(ours_);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  void report(std::string_view rule, std::string_view message) {
    verdict_.fault = fmt::format("step {} breaks the rule \"{}\": {}", verdict_.steps.size(), rule,
                                 printable(message));
  }

  void judge_step(const Schedule& schedule) {
    const Step& step = next_step();
    if (const auto violation = verify(directory_, step.requests, step.options, schedule)) {
      return report(to_string(violation->rule), violation->message);
    }
    verdict_.steps.push_back({totals_of(schedule), our_totals()});
    if (step.together) verdict_.steps.back().finish_bound_ns = finish_bound_ns(directory_, step);
    apply(directory_, step, schedule);
  }

  void judge_refusal(const std::optional<Field>& error) {
    if (!error) return report("complete", "it has neither a schedule nor an error");
    if (our_totals()) report("complete", "it was refused, though a schedule exists");
  }

  void judge_state(const Field& replica, const std::vector<Replica>& actual) {
    const ReplicaId id = detail::read_replica_name(replica.required("name"), names_);
    std::vector<Box> claimed;
    replica.required("valid").for_each([&](const Field& range) {
      claimed.push_back(detail::read_box(range, scenario_.shape.rank()));
    });
    const Region theirs =
        replica.blame([&] { return Region(std::span(claimed), scenario_.shape.whole()); });
    const Region held(actual[id].valid);
    if (verdict_.fault || theirs == held) return;
    const bool claims_more = !covers(held, theirs);
    verdict_.fault =
        fmt::format("the final state is wrong: replica {} holds {} than it says",
                    detail::excerpt(scenario_.replicas[id].name), claims_more ? "less" : "more");
  }

  const Scenario& scenario_;
  Directory directory_;
  detail::ReplicaNames names_;
  Planner planner_;
  Schedule ours_;
  Verdict verdict_;
};

}  // namespace

Verdict judge(const Scenario& scenario, std::string_view output, std::string_view source) {
  const detail::Document document(output, source);
  return Judge(scenario).run(Field(document));
}

}  // namespace copyplan

// The commands that move no data.

#include <fmt/ostream.h>

#include "commands.hpp"
#include "copyplan/dryrun/judge.hpp"
#include "copyplan/dryrun/readable.hpp"
#include "progress.hpp"

namespace copyplan::cli {
namespace {

std::string source_name(const std::string& file) {
  return file == "-" ? "standard input" : printable(file);
}

std::string text_of(const std::string& file) {
  return file == "-" ? read_text(std::cin, source_name(file)) : read_text(file);
}

std::string compared(double theirs, double ours) {
  return ours > 0     ? fmt::format("{:+.1f}%", 100 * (theirs / ours - 1))
         : theirs > 0 ? "more"
                      : "the same";
}

// One measure, summed over the steps that both planners have done.
struct Race {
  void add(double their_ns, double our_ns) {
    theirs += their_ns;
    ours += our_ns;
    ++steps;
  }
  [[nodiscard]] std::string text(std::string_view measure) const {
    if (steps == 0) return "";
    return fmt::format("; {} {} against copyplan's {}: {}", measure, readable_time(theirs),
                       readable_time(ours), compared(theirs, ours));
  }

  double theirs = 0;
  double ours = 0;
  std::size_t steps = 0;
};

void print_step(std::size_t index, const Verdict::Comparison& step) {
  const auto totals = [&](const Totals& t) {
    const std::string finish = ", finishes in " + readable_time(t.timing.finish_ns);
    return fmt::format("copies {}, {}, {}{}", t.copies, readable_bytes(t.bytes),
                       readable_time(t.cost_ns), step.finish_bound_ns ? finish : "");
  };
  fmt::print(std::cout, "step {}: safe; {}; copyplan: {}\n", index, totals(step.theirs),
             step.ours ? totals(*step.ours) : "refuses it");
  if (!step.finish_bound_ns || step.theirs.copies == 0) return;
  fmt::print(std::cout, "  no schedule finishes in less than {}; {}\n",
             readable_time(*step.finish_bound_ns), busiest_text(step.theirs.timing));
}

}  // namespace

Scenario load_scenario(const Arguments& arguments) {
  return as_input([&] {
    return parse_scenario(text_of(arguments.scenario), source_name(arguments.scenario),
                          arguments.overrides);
  });
}

Status report(const std::optional<Refusal>& refusal) {
  if (!refusal) return kDone;
  fmt::print(std::cerr, "copyplan: step {} was refused: {}\n", refusal->step,
             printable(refusal->error.what()));
  return kFailed;
}

Status plan(const Arguments& arguments) {
  // A dump to the terminal is its own sign of life, and the text says itself what was refused.
  const bool is_watched = isatty(STDOUT_FILENO) != 0;
  std::optional<Refusal> refusal;
  {
    ProgressLine progress(!is_watched);
    const Scenario scenario = load_scenario(arguments);
    refusal = dump(scenario, arguments.format, std::cout, progress.counting(scenario.steps.size()));
  }
  return refusal && is_watched && arguments.format == Format::text ? kFailed : report(refusal);
}

Status verify(const Arguments& arguments) {
  if (arguments.scenario == "-" && arguments.output == "-")
    throw InvalidInput("only one file can be standard input");
  const Scenario scenario = load_scenario(arguments);
  const Verdict verdict = as_input(
      [&] { return judge(scenario, text_of(arguments.output), source_name(arguments.output)); });
  Race cost;
  Race finish;
  std::size_t refused = 0;
  for (std::size_t index = 0; const Verdict::Comparison& step : verdict.steps) {
    print_step(index++, step);
    if (!step.ours) {
      ++refused;
    } else if (step.finish_bound_ns) {
      finish.add(step.theirs.timing.finish_ns, step.ours->timing.finish_ns);
    } else {
      cost.add(step.theirs.cost_ns, step.ours->cost_ns);
    }
  }
  if (verdict.fault) {
    fmt::print(std::cout, "not safe: {}\n", *verdict.fault);
    return kFailed;
  }
  fmt::print(std::cout, "safe{}{}", cost.text("cost"), finish.text("reads together finish in"));
  if (refused > 0) {
    fmt::print(std::cout, "; copyplan refuses {} of the {} steps, and those are not compared",
               refused, verdict.steps.size());
  }
  fmt::print(std::cout, "\n");
  return kDone;
}

Status generate(const Arguments& arguments) {
  const auto make = [&] {
    return arguments.resharding ? testing::generate(*arguments.resharding)
                                : testing::generate(arguments.seed, arguments.generate);
  };
  write_scenario(as_input(make), std::cout);
  return kDone;
}

}  // namespace copyplan::cli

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
  double their_cost = 0;
  double our_cost = 0;
  for (std::size_t index = 0; const auto& [theirs, ours] : verdict.steps) {
    const auto totals = [](const Totals& t) {
      return fmt::format("copies {}, {}, {}", t.copies, readable_bytes(t.bytes),
                         readable_time(t.cost_ns));
    };
    fmt::print(std::cout, "step {}: safe; {}; copyplan: {}\n", index++, totals(theirs),
               ours ? totals(*ours) : "refuses it");
    their_cost += ours ? theirs.cost_ns : 0;
    our_cost += ours ? ours->cost_ns : 0;
  }
  if (verdict.fault) {
    fmt::print(std::cout, "not safe: {}\n", *verdict.fault);
    return kFailed;
  }
  fmt::print(std::cout, "safe; cost {} against copyplan's {}: {}\n", readable_time(their_cost),
             readable_time(our_cost), compared(their_cost, our_cost));
  return kDone;
}

Status generate(const Arguments& arguments) {
  write_scenario(as_input([&] { return testing::generate(arguments.seed, arguments.generate); }),
                 std::cout);
  return kDone;
}

}  // namespace copyplan::cli

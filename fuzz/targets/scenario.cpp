// Any text is refused or read. What is read can be written, dumped in each format and judged safe.

#include <sstream>

#include "copyplan/dryrun/dump.hpp"
#include "copyplan/dryrun/judge.hpp"
#include "copyplan/dryrun/scenario_file.hpp"
#include "target.hpp"

namespace copyplan::fuzz {
namespace {

std::string dumped(const Scenario& scenario, Format format) {
  std::ostringstream out;
  dump(scenario, format, out);
  return std::move(out).str();
}

}  // namespace

void run(std::span<const std::uint8_t> input) {
  Scenario scenario;
  try {
    scenario = parse_scenario({reinterpret_cast<const char*>(input.data()), input.size()});
  } catch (const Error&) {
    return;
  }
  for (const Step& step : scenario.steps) {
    if (scenario.shape.bytes() / step.options.max_copy_bytes > 2000) return;  // Right, but slow.
  }
  for (const Format format : {Format::text, Format::dot, Format::trace, Format::svg}) {
    require(dumped(scenario, format).find('\x1b') == std::string::npos,
            "an escape character came through");
  }
  const std::string output = dumped(scenario, Format::json);
  const auto fault = judge(scenario, output).fault;
  require(!fault, fault.value_or(""));
  std::ostringstream written;
  write_scenario(scenario, written);
  require(dumped(parse_scenario(written.str()), Format::json) == output,
          "it changed on being written");
}

}  // namespace copyplan::fuzz

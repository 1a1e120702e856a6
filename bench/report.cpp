#include "report.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

namespace copyplan::bench {
namespace {

std::string readable(double ns) {
  return ns < 1e4   ? fmt::format("{:.1f} ns", ns)
         : ns < 1e7 ? fmt::format("{:.1f} us", ns / 1e3)
                    : fmt::format("{:.1f} ms", ns / 1e6);
}

}  // namespace

Report::Report(const char* about, int argc, char** argv) {
  CLI::App app(about);
  app.add_flag("--json", json_, "Print only a list of {case, group, baseline, speedup}");
  app.add_option("--filter", filter_, "Run only the cases whose names have this text in them");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  }
}

bool Report::wants(const std::string& name) const {
  return name.find(filter_) != std::string::npos;
}

void Report::say(const std::string& line) const {
  if (!json_) std::cout << line << std::endl;  // NOLINT(performance-avoid-endl): it shows progress.
}

void Report::add(const Result& result) {
  constexpr auto kRow = "{:<40} {:<13} {:<11} {:>10} {:>10} {:>8}  {}";
  if (results_.empty())
    say(fmt::format(kRow, "case", "group", "baseline", "its time", "ours", "speedup", ""));
  results_.push_back(result);
  say(fmt::format(kRow, result.name, result.group, result.baseline, readable(result.baseline_ns),
                  readable(result.our_ns), fmt::format("{:.2f}x", result.speedup()), result.note));
}

void Report::finish() const {
  auto list = nlohmann::ordered_json::array();
  std::map<std::string, std::vector<double>> groups;
  for (const Result& r : results_) {
    list.push_back(
        {{"case", r.name}, {"group", r.group}, {"baseline", r.baseline}, {"speedup", r.speedup()}});
    groups[r.group].push_back(r.speedup());
  }
  if (json_) std::cout << list.dump(1) << '\n';
  say("");
  for (const auto& [group, speedups] : groups) {
    double logs = 0;
    for (const double speedup : speedups) logs += std::log(speedup);
    say(fmt::format("{:<13} geometric mean {:.2f}x, worst {:.2f}x", group,
                    std::exp(logs / static_cast<double>(speedups.size())),
                    std::ranges::min(speedups)));
  }
}

int guarded_main(void (*run)(Report&), const char* about, int argc, char** argv) {
  try {
    Report report(about, argc, argv);
    run(report);
    report.finish();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

}  // namespace copyplan::bench

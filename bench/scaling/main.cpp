// Shows how the planner's instructions and memory grow with its work, and how close its boxes come
// to the optimum. It runs itself under callgrind, which counts the instructions.

#include <fmt/format.h>

#include <cmath>
#include <cstdio>
#include <filesystem>

#include "scaling/cases.hpp"
#include "support/allocations.hpp"
#include "support/brute_force.hpp"

namespace copyplan::bench {

[[gnu::noinline]] bool counted(const Scenario& scenario) {
  return !play(scenario, [](auto&&...) {}).refusal;
}

namespace {

struct Use {
  double instructions = 0;
  double bytes = 0;
};

Use measure(const std::string& program, std::size_t index, Index n) {
  const std::string command = fmt::format(
      "valgrind --tool=callgrind --callgrind-out-file=/dev/null --soname-synonyms=somalloc=none "
      "--toggle-collect='*bench::counted(*Scenario const&)' '{}' {} {} 2>&1",
      program, index, n);
  const std::unique_ptr<FILE, int (*)(FILE*)> output(popen(command.c_str(), "r"), pclose);
  Use use;
  for (std::array<char, 512> line{};
       output && std::fgets(line.data(), line.size(), output.get()) != nullptr;) {
    for (const auto& [label, value] :
         {std::pair("Collected :", &use.instructions), {"Peak :", &use.bytes}}) {
      if (const char* const at = std::strstr(line.data(), label))
        *value = std::stod(std::strchr(at, ':') + 1);
    }
  }
  if (use.instructions == 0 || use.bytes == 0) throw std::runtime_error("this failed: " + command);
  return use;
}

void show_growth(const std::string& program, std::string_view filter) {
  fmt::print("{:<26}{:>9}{:>15}{:>12}   growth for ten times the work\n", "case", "n",
             "instructions", "peak bytes");
  const std::vector<Growth> cases = growths();
  for (std::size_t index = 0; index < cases.size(); ++index) {
    if (cases[index].name.find(filter) == std::string::npos) continue;
    std::map<Index, Use> uses;
    for (const Index n : cases[index].sizes) {
      const Use use = uses[n] = measure(program, index, n);
      fmt::print("{:<26}{:>9}{:>15.0f}{:>12.0f}", cases[index].name, n, use.instructions,
                 use.bytes);
      if (const auto tenth = uses.find(n / 10); tenth != uses.end()) {
        fmt::print("{:>8.1f}x {:>5.1f}x", use.instructions / tenth->second.instructions,
                   use.bytes / tenth->second.bytes);
      }
      fmt::print("\n");
      static_cast<void>(std::fflush(stdout));
    }
  }
}

void show_closeness() {
  fmt::print("\nCost over the optimum's, mean (worst) of 500; a cell costs about 1,000 ns\n");
  fmt::print("{:<8}{:>12}{:>16}{:>16}{:>16}{:>16}\n", "shape", "latency", "bytes", "time", "copies",
             "time, 3 copies");
  for (const std::vector<Index>& extents : {std::vector<Index>{5, 5}, {3, 3, 3}}) {
    for (const double latency_ns : {1000.0, 4000.0, 1e6}) {
      fmt::print("{:<8}{:>9} ns", fmt::to_string(fmt::join(extents, "x")), latency_ns);
      for (const Options& options :
           {Options{}, Options{.goal = Goal::time}, Options{.goal = Goal::copies},
            Options{.goal = Goal::time, .max_copies = 3}}) {
        const Closeness found = closeness(Shape(extents, 8), latency_ns, options, 500);
        fmt::print("{:>9.3f} ({:.2f})", found.mean, found.worst);
      }
      fmt::print("\n");
    }
  }
}

int run(const std::vector<std::string>& arguments) {
  if (arguments.size() == 3) {
    const Scenario scenario = growths().at(std::stoul(arguments[1])).make(std::stoul(arguments[2]));
    const std::int64_t before = allocations::live_bytes();
    allocations::take_peak();
    if (counted(scenario)) fmt::print("Peak : {}\n", allocations::take_peak() - before);
    return 0;
  }
  const std::string filter = arguments.size() > 1 ? arguments[1] : "";
  show_growth(std::filesystem::read_symlink("/proc/self/exe"), filter);
  if (std::string_view("closeness").find(filter) != std::string_view::npos) show_closeness();
  return 0;
}

}  // namespace
}  // namespace copyplan::bench

int main(int argc, char** argv) try {
  return copyplan::bench::run({argv, argv + argc});
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}

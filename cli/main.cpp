#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "commands.hpp"
#include "copyplan/dryrun/readable.hpp"

namespace copyplan::cli {
namespace {

constexpr const char* kFooter = R"(Examples:
  copyplan plan scenario.json                       explain each step's schedule
  copyplan plan scenario.json --max-copies 33       the same, under a cap
  copyplan plan scenario.json --format svg > a.svg  draw it
  copyplan run scenario.json --backend cuda         run it on real bytes, and check them
  copyplan generate --seed 7 | copyplan plan -      make a scenario to start from
  copyplan generate reshard --from 32x1 --to 1x4    make one that moves shards between nodes
  copyplan verify scenario.json output.json         judge another planner's schedules

Exit status: 0 done; 1 a step was refused, a check failed or the work could not be done;
2 the input or the command line is invalid.
)";

template <class Enum>
void add_choice(CLI::App& command, const std::string& flag, Enum& value,
                const std::vector<std::pair<std::string, Enum>>& choices, const std::string& help) {
  std::vector<std::string> words;
  words.reserve(choices.size());
  for (const auto& choice : choices) words.push_back(choice.first);
  const auto choose = [&value, choices](const std::string& word) {
    value = std::ranges::find(choices, word, &std::pair<std::string, Enum>::first)->second;
  };
  command.add_option_function<std::string>(flag, choose, help)
      ->transform(CLI::IsMember(words, CLI::ignore_case))
      ->default_str(words.front());
}

// The values are checked where a file's are, so both get the same messages.
void add_scenario(CLI::App& command, Arguments& arguments) {
  command.add_option("FILE", arguments.scenario, "A scenario; - reads standard input")->required();
  CLI::App& group = *command.add_option_group(
      "Overrides", "These replace the options of every step; null restores a default");
  const auto add = [&](std::string key, const std::string& type, const std::string& help) {
    const auto keep = [&arguments, key](const std::string& value) {
      arguments.overrides[key] = value;
    };
    std::ranges::replace(key, '_', '-');
    group.add_option_function<std::string>("--" + key, keep, help)->type_name(type);
  };
  add("goal", "bytes|time|copies", "What to minimise");
  add("max_copies", "N", "Most copies in a round");
  add("max_ranges", "N", "Most separate ranges written in a round");
  add("max_copy_bytes", "N", "Longer copies are cut into pieces");
  add("overflow", "refuse|rounds", "What to do past a cap");
  add("keep", "RANGES", "Ranges in use, as JSON: [[0,10]]");
  add("sources", "NAMES", R"(The only replicas to read, as JSON: ["host"])");
  add("uninitialized", "refuse|skip", "What to do about elements that no replica holds");
  group.add_flag_function(
      "--overfetch,!--no-overfetch",
      [&arguments](std::int64_t count) {
        arguments.overrides["overfetch"] = count > 0 ? "true" : "false";
      },
      "Whether copies may cover elements that were not requested");
}

// `generate reshard`
void add_resharding(CLI::App& generating, Arguments& arguments) {
  const auto given = std::make_shared<testing::Resharding>();
  CLI::App& command = *generating.add_subcommand(
      "reshard", "Print a resharding between two meshes of GPUs, on a cluster of nodes");
  command.callback([&arguments, given] { arguments.resharding = *given; });
  const auto add = [&](const std::string& flag, auto& value, const std::string& help) {
    return command.add_option(flag, value, help)
        ->capture_default_str()
        ->check(CLI::PositiveNumber.description(""));
  };
  const auto add_extents = [&](const std::string& flag, std::vector<Index>& extents,
                               const std::string& help) {
    add(flag, extents, help)
        ->delimiter('x')
        ->type_name("NxN")
        ->default_str(fmt::to_string(fmt::join(extents, "x")));
  };
  add_extents("--shape", given->shape, "The array's extents");
  add("--element-bytes", given->element_bytes, "The size of an element");
  add_extents("--from", given->from, "The shards along each axis that hold the array");
  add_extents("--to", given->to, "The shards along each axis that read it");
  add("--copies", given->copies, "How many meshes read it");
  add("--node-gpus", given->gpus_per_node, "The GPUs of one node");
  command.add_flag("--in-place", given->in_place, "The readers share the holders' GPUs");
}

int dispatch(int argc, char** argv) {
  CLI::App app("Plans minimal copy schedules between a host and its replicas, and runs them.",
               "copyplan");
  app.footer(kFooter);
  app.set_version_flag("--version", "copyplan " COPYPLAN_VERSION);
  app.require_subcommand(1);
  Arguments arguments;
  Status (*chosen)(const Arguments&) = nullptr;
  const auto add_command = [&](const std::string& name, auto* function,
                               const std::string& help) -> CLI::App& {
    return *app.add_subcommand(name, help)->callback([&chosen, function] { chosen = function; });
  };

  CLI::App& planning =
      add_command("plan", &plan, "Print the schedules of a scenario; moves no data");
  add_choice(planning, "--format", arguments.format,
             {{"text", Format::text},
              {"json", Format::json},
              {"dot", Format::dot},
              {"trace", Format::trace},
              {"svg", Format::svg}},
             "A table, JSON, a Graphviz graph, a Perfetto timeline or a picture");
  add_scenario(planning, arguments);

  CLI::App& running =
      add_command("run", &run, "Run a scenario on real bytes, and check every valid element");
  add_choice(
      running, "--backend", arguments.backend,
      {{"mock", BackendName::mock}, {"cuda", BackendName::cuda}, {"auto", BackendName::automatic}},
      "auto is cuda if there is a GPU");
  running.add_option("--data", arguments.data,
                     "A file with the array's first contents; by default they are random");
  add_scenario(running, arguments);

  CLI::App& verifying = add_command(
      "verify", &verify, "Check any planner's output for a scenario, and compare its cost");
  add_scenario(verifying, arguments);
  verifying.add_option("OUTPUT", arguments.output, "Schedules, as plan --format json prints them")
      ->required();

  CLI::App& generating = add_command("generate", &generate, "Print a random scenario");
  generating.add_option("--seed", arguments.seed, "The same seed gives the same scenario")
      ->capture_default_str()
      ->check(CLI::NonNegativeNumber.description(""));
  add_choice(
      generating, "--kind", arguments.generate.kind,
      {{"line", testing::Kind::line},
       {"box", testing::Kind::box},
       {"route", testing::Kind::route},
       {"tensor", testing::Kind::tensor}},
      "One dimension; two or three; missing links and joint reads; or up to eight, with strides");
  generating.add_option("--replicas", arguments.generate.max_replicas, "At most so many")
      ->capture_default_str();
  generating.add_option("--steps", arguments.generate.max_steps, "At most so many")
      ->capture_default_str()
      ->check(CLI::Range(1, 1'000'000));
  generating.add_option("--scale", arguments.generate.scale, "Multiplies every coordinate")
      ->capture_default_str();
  generating.add_flag_callback(
      "--no-options", [&] { arguments.generate.with_options = false; },
      "No goals, caps or refusals");
  generating.require_subcommand(0, 1);
  add_resharding(generating, arguments);

  add_command("topology", &topology, "Measure this machine's links, and print them as a scenario's")
      .add_option("--memories", arguments.memories,
                  "How many gpuN to offer; by default one for each GPU")
      ->check(CLI::Range(1, 64));

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kDone : kInvalid;
  }
  return chosen(arguments);
}

}  // namespace
}  // namespace copyplan::cli

int main(int argc, char** argv) {
  using namespace copyplan::cli;
  std::ios::sync_with_stdio(false);
  std::cerr.tie(nullptr);  // The progress line is written from a thread of its own.
  const auto fail = [](std::string_view cause, Status status) {
    std::cout.flush();
    std::cerr << "copyplan: " << copyplan::printable(cause) << '\n';
    return status;
  };
  try {
    const int status = dispatch(argc, argv);
    return std::cout.flush() ? status : throw std::ios_base::failure("");
  } catch (const InvalidInput& error) {
    return fail(error.what(), kInvalid);
  } catch (const std::ios_base::failure&) {
    return fail("cannot write the output: " + std::generic_category().message(errno), kFailed);
  } catch (const std::bad_alloc&) {
    return fail("out of memory", kFailed);
  } catch (const std::exception& error) {
    return fail(error.what(), kFailed);
  }
}

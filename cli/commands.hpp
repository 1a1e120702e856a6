#pragma once

#include <string>

#include "copyplan/dryrun/dump.hpp"
#include "copyplan/dryrun/scenario_file.hpp"
#include "copyplan/testing/generate.hpp"
#include "copyplan/testing/reshard.hpp"

// Each command returns its exit status, or throws.

namespace copyplan::cli {

enum Status : std::uint8_t { kDone = 0, kFailed = 1, kInvalid = 2 };

/// A fault in what the user gave, found before any output.
struct InvalidInput : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class BackendName : std::uint8_t { mock, cuda, automatic };

struct Arguments {
  std::string scenario;
  std::string output;
  std::string data;
  Overrides overrides;
  Format format = Format::text;
  BackendName backend = BackendName::mock;
  std::uint32_t memories = 0;
  std::uint64_t seed = 1;
  testing::GenerateOptions generate;
  std::optional<testing::Resharding> resharding;
};

Status plan(const Arguments& arguments);
Status run(const Arguments& arguments);
Status verify(const Arguments& arguments);
Status generate(const Arguments& arguments);
Status topology(const Arguments& arguments);

/// Runs `read`, and takes any `Error` that it throws for the user's.
template <class Read>
auto as_input(Read read) {
  try {
    return read();
  } catch (const Error& error) {
    throw InvalidInput(error.what());
  }
}

Scenario load_scenario(const Arguments& arguments);
/// Says on standard error why a step was refused, if one was.
Status report(const std::optional<Refusal>& refusal);

}  // namespace copyplan::cli

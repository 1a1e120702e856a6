#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <map>
#include <string>
#include <string_view>

#include "copyplan/planner/scenario.hpp"

namespace copyplan {

inline constexpr std::uint64_t kFileVersion = 1;
inline constexpr std::uint64_t kMaxFileBytes = std::uint64_t{1} << 30;

/// Options that override those of every step, spelled as in a file: `{{"goal", "time"}}`.
using Overrides = std::map<std::string, std::string>;

/// Reads a scenario. Throws an `Error` that names the source, the place in it and the cause.
Scenario parse_scenario(std::string_view text, std::string_view source = "scenario",
                        const Overrides& overrides = {});
Scenario read_scenario(const std::filesystem::path& file, const Overrides& overrides = {});

/// Writes a file that reads back as the same scenario. Replicas without a name get one.
void write_scenario(const Scenario& scenario, std::ostream& out);

/// Writes an object with just the `links` of a scenario.
void write_links(std::span<const Link> links, std::ostream& out);

/// All of a file or stream, of at most `kMaxFileBytes`.
std::string read_text(const std::filesystem::path& file);
std::string read_text(std::istream& in, std::string_view source);

}  // namespace copyplan

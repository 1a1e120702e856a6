#include "copyplan/dryrun/readable.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <span>

namespace copyplan {
namespace {

// Three digits, in the largest unit that leaves one before the point.
std::string in_units(double value, double factor, std::span<const char* const> units) {
  std::size_t unit = 0;
  for (; std::abs(value) >= factor && unit + 1 < units.size(); ++unit) value /= factor;
  const bool is_whole = unit == 0 && value == std::floor(value);
  const int decimals = is_whole || std::abs(value) >= 100 ? 0 : std::abs(value) >= 10 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, units[unit]);
}

}  // namespace

std::string readable_bytes(double bytes) {
  return in_units(bytes, 1024, std::array{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"});
}

std::string readable_time(double nanoseconds) {
  return in_units(nanoseconds, 1000, std::array{"ns", "us", "ms", "s"});
}

std::string printable(std::string_view text) {
  // Quotes and backslashes are harmless, so the escapes that fmt gives them are taken back.
  const std::string escaped = fmt::format("{:?}", text);
  std::string result;
  for (std::size_t i = 1; i + 1 < escaped.size(); ++i) {
    if (escaped[i] == '\\' && (escaped[i + 1] == '"' || escaped[i + 1] == '\\')) ++i;
    result += escaped[i];
  }
  return result;
}

}  // namespace copyplan

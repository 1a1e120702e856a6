#pragma once

#include <string>
#include <string_view>

namespace copyplan {

/// `512 B`, `4.00 KiB`, `1.50 TiB`.
std::string readable_bytes(double bytes);
/// `40 ns`, `2.52 us`, `1.20 s`.
std::string readable_time(double nanoseconds);
/// The text with an escape for each character that a terminal or a viewer would act on.
std::string printable(std::string_view text);

}  // namespace copyplan

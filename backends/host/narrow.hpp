#pragma once

#include "copyplan/planner/strided.hpp"

namespace copyplan::detail {

/// Runs of up to this many bytes are too short to be copied one call each.
inline constexpr Index kNarrowBytes = 32;

/// Copies a reduced shape of narrow runs, with vector code for transposes, steps and channels. The
/// pointers are those of the first run. It does nothing about the caches.
void copy_narrow(const std::byte* from, std::byte* to, const Strided& shape);

}  // namespace copyplan::detail

#pragma once

#include <cstdint>

namespace copyplan::detail {

/// One end of a transfer.
enum class Side : std::uint8_t { source, destination };

}  // namespace copyplan::detail

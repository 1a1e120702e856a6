#pragma once

#include "copyplan/backends/transfer.hpp"

namespace copyplan::cuda {

/// Pins the caller's memory for all devices, or throws why it cannot be. Needs a `Visit`.
void pin(const Source& memory);

}  // namespace copyplan::cuda

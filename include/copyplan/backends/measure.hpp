#pragma once

#include <vector>

#include "copyplan/backends/backend.hpp"

namespace copyplan {

/// Times each of a backend's links: its bandwidth for one large copy, and as latency what one more
/// small copy adds to a submission. Takes 512 MiB in a memory, and a fraction of a second a link.
std::vector<Link> measure_links(Backend& backend);

}  // namespace copyplan

#pragma once

#include "copyplan/backends/transfer.hpp"

namespace copyplan::detail {

/// How a copy's destination is written.
enum class Stores : std::uint8_t {
  cached,
  streamed,  ///< Around the caches, for bytes that this core will not read again soon.
};

/// Whether a reduced shape is best copied in tiles, as its runs are narrow and its sides differ in
/// their fastest axis.
bool wants_tiles(const Strided& shape);

/// Runs one transfer within the host's memory, on this thread. Its items move in any order.
void copy_on_this_thread(const Transfer& transfer, Stores stores);

}  // namespace copyplan::detail

#pragma once

#include <random>

#include "machine.hpp"

namespace examples {

inline constexpr Index kRowLength = 128;  // 512 bytes

/// A random 1% of a table's rows, in order.
inline std::vector<Range> some_rows(Index rows, std::mt19937_64& random) {
  std::vector<Range> chosen;
  std::geometric_distribution<Index> gap(0.01);
  for (Index row = gap(random); row < rows; row += 1 + gap(random)) {
    chosen.push_back({row * kRowLength, (row + 1) * kRowLength});
  }
  return chosen;
}

/// The host changes some rows, and the GPU then asks for the whole table. Only those rows travel.
inline Access<const unsigned, 1> update(Array<unsigned>& table, std::span<const Range> rows,
                                        const auto& change, Stream stream) {
  {
    const auto on_host = table.overwrite(host(), rows);
    change(on_host.view());
  }
  return table.read(gpu(0), table.whole(), stream);
}

}  // namespace examples

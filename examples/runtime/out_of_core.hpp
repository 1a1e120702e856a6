#pragma once

#include "machine.hpp"

namespace examples {

/// Adds 1 to every element, a chunk at a time. Old chunks go home while new ones come in.
inline void add_one(const Machine& machine, Stream stream, Array<unsigned>& x, Index chunk) {
  const Index size = x.whole().size();
  for (Index begin = 0; begin < size; begin += chunk) {
    const Range range{begin, std::min(begin + chunk, size)};
    const auto part = x.write(gpu(0), range, stream);
    machine.launch(stream, range, Scale{part.view(), part.view(), 1, 1});
  }
}

}  // namespace examples

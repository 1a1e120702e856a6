#pragma once

// What the examples' kernels do to one element. The same code runs on a GPU and on the mock.

#include <copyplan/runtime/view.hpp>

namespace examples {

using copyplan::Index;
using copyplan::View;

template <std::size_t Rank>
struct Relax {
  COPYPLAN_HOST_DEVICE void operator()(Index i, Index j, [[maybe_unused]] Index k) const {
    if constexpr (Rank == 2) {
      out(i, j) = (in(i - 1, j) + in(i + 1, j) + in(i, j - 1) + in(i, j + 1)) / 4;
    } else {
      out(i, j, k) = (in(i - 1, j, k) + in(i + 1, j, k) + in(i, j - 1, k) + in(i, j + 1, k) +
                      in(i, j, k - 1) + in(i, j, k + 1)) /
                     6;
    }
  }
  View<const float, Rank> in;
  View<float, Rank> out;
};

/// `to = from * factor + term`. The two may be the same.
struct Scale {
  COPYPLAN_HOST_DEVICE void operator()(Index i, Index /*j*/, Index /*k*/) const {
    to[i] = from[i] * factor + term;
  }
  View<const unsigned> from;
  View<unsigned> to;
  unsigned factor = 1;
  unsigned term = 0;
};

}  // namespace examples

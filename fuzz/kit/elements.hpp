#pragma once

#include "copyplan/planner/strided.hpp"

namespace copyplan::testing {

/// Calls `see(index)` with the place of each element of a box in the dense array.
template <class See>
void for_each_element(const Shape& shape, const Box& box, See see) {
  const Layout dense(shape);
  const Strided rows = strided(box, dense, dense);
  rows.for_each_run(dense.offset(box), 0, [&](Index offset, Index /*to*/) {
    for (Index at = offset; at < offset + rows.width(); at += shape.element_bytes()) {
      see(at / shape.element_bytes());
    }
  });
}

}  // namespace copyplan::testing

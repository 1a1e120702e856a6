#pragma once

#include <cstddef>
#include <type_traits>

namespace copyplan::detail {

/// Calls `use(rank)`, with the rank as a constant where it is small. A loop over a long list of
/// boxes is several times faster once its inner loop over the axes is unrolled.
template <class Use>
[[gnu::always_inline]] inline decltype(auto) with_rank(std::size_t rank, Use use) {
  if (rank == 1) return use(std::integral_constant<std::size_t, 1>());
  if (rank == 2) return use(std::integral_constant<std::size_t, 2>());
  return use(rank);
}

}  // namespace copyplan::detail

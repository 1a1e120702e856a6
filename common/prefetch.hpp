#pragma once

#include <bit>
#include <cstdint>

namespace copyplan::detail {

/// For a loop that writes a long list in order. The processor's own prefetcher stops at each page,
/// and without this such a loop takes nearly twice as long on memory that has left the cache.
[[gnu::always_inline]] inline void prefetch_past(const void* place) {
  constexpr std::uintptr_t kAhead = 4096;
  __builtin_prefetch(std::bit_cast<const void*>(std::bit_cast<std::uintptr_t>(place) + kAhead), 1);
}

}  // namespace copyplan::detail

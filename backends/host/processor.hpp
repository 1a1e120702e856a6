#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <thread>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

// The few things in the host's copies that depend on its processor.

namespace copyplan::detail {

inline constexpr std::size_t kCacheLine = 64;

[[gnu::always_inline]] inline void prefetch_lines(const std::byte* first, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += kCacheLine) {
    __builtin_prefetch(first + at);
    asm volatile("");  // Or the compiler drops a loop that only prefetches.
  }
  __builtin_prefetch(first + bytes - 1);
}

#ifdef __x86_64__

/// Copies at least a line, and meanwhile prefetches as much from `next`. It does not read the
/// destination first, so a core that is limited by its outstanding misses is about twice as fast.
/// `memcpy` does that only for many megabytes.
inline void stream_lines(std::byte* to, const std::byte* from, std::size_t bytes,
                         const std::byte* next) {
  std::size_t at = (0 - std::bit_cast<std::uintptr_t>(to)) % kCacheLine;
  if (at > 0) std::memcpy(to, from, at);
  for (; at + kCacheLine <= bytes; at += kCacheLine) {
    __builtin_prefetch(next + at, 0, 2);
    for (std::size_t word = 0; word < kCacheLine; word += sizeof(__m128i)) {
      const __m128i value = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at + word));
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at + word), value);
    }
  }
  if (at < bytes) std::memcpy(to + at, from + at, bytes - at);
}
/// Orders what was streamed before this thread's later stores.
inline void finish_streaming() { _mm_sfence(); }
inline void pause() { _mm_pause(); }

template <class Loop>
[[gnu::target("avx2,bmi2"), gnu::flatten]] auto run_with_avx2(Loop loop) {
  return loop();
}
/// Runs a loop that is compiled twice, with wider vectors and cheaper shifts where the processor
/// has them.
template <class Loop>
auto vectorised(Loop loop) {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") ? run_with_avx2(loop)
                                                                          : loop();
}

#else

inline void stream_lines(std::byte* to, const std::byte* from, std::size_t bytes,
                         const std::byte* /*next*/) {
  std::memcpy(to, from, bytes);
}
inline void finish_streaming() {}
inline void pause() { std::this_thread::yield(); }
template <class Loop>
auto vectorised(Loop loop) {
  return loop();
}

#endif

}  // namespace copyplan::detail

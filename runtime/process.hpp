#pragma once

#include <pthread.h>

#include <atomic>

namespace copyplan::detail::inline runtime {

/// A number that differs between a process and any child that it forks. Unlike `getpid`, it costs
/// no system call.
inline unsigned process_generation() {
  static std::atomic<unsigned> generation = 0;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

}  // namespace copyplan::detail::inline runtime

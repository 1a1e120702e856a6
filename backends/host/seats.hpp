#pragma once

#include <pthread.h>

#include <atomic>
#include <thread>
#include <vector>

namespace copyplan::detail {

/// Keeps threads that work together out of each other's way where all cores are busy, as they are
/// while another library's threads spin. The scheduler then wakes several of ours on one core, or
/// stops one in the middle of its work for milliseconds. It does nothing except on Linux.
class Seats {
 public:
  explicit Seats(std::size_t threads);

  /// Notes the calling thread's core.
  void sit(std::size_t thread);
  /// The same, but first moves the thread if another of ours is there. False if no core is free.
  bool sit_apart(std::size_t thread);
  void leave(std::size_t thread) { seats_[thread].core = kNoCore; }

  /// If a thread is waiting for a core, sends it to the calling thread's. Returns whether it was
  /// waiting.
  bool lend_core(std::size_t thread, std::jthread& handle);
  /// Whether the calling thread is on a borrowed core. If so, it may use all of its own again.
  bool return_core(std::size_t thread);

 private:
  static constexpr int kNoCore = -1;
  struct Seat {
    std::atomic<int> core = kNoCore;
    std::atomic<bool> has_borrowed = false;
    std::atomic<bool> is_moved = false;  // The lender has finished changing its affinity.
#ifdef __linux__
    cpu_set_t affinity{};  // From before it borrowed.
#endif
  };

  std::vector<Seat> seats_;
  bool is_informed_ = false;  // Whether the system tells truly where and when a thread runs.
};

}  // namespace copyplan::detail

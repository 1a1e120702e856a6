#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace copyplan::detail {

/// A runtime's one mutex, which a call lets go of while it waits for a device.
///
/// If another thread has had a turn meanwhile, what the call had found out may no longer hold, and
/// it starts over. A call must already leave all in order wherever the backend fails it, so that
/// needs nothing more. Nor is progress lost: what was waited for, copied or freed stays so.
class Lock {
 public:
  void lock() {
    mutex_.lock();
    begin_turn();
  }
  void unlock() { mutex_.unlock(); }

  /// Holds the lock for a call, as many times as that starts over.
  template <class Call>
  auto run(Call call) {
    constexpr int kMostRestarts = 64;  // Then it keeps the lock, so that others cannot starve it.
    for (int restarts = 0;; ++restarts) {
      const std::lock_guard guard(*this);
      may_let_go_ = restarts < kMostRestarts;
      try {
        return call();
      } catch (const Restart&) {  // NOLINT(bugprone-empty-catch)
      }
    }
  }

  /// Only inside `run`.
  static void restart_if(bool is_disturbed) {
    if (is_disturbed) throw Restart();
  }

  /// Lets go of the lock for work that throws nothing. Returns whether others have had a turn.
  template <class Work>
  [[nodiscard]] bool let_go_for(Work work) noexcept {
    if (!may_let_go_) return work(), false;
    const std::uint64_t own_turn = turns_;
    unlock();
    work();
    lock();
    return turns_ != own_turn + 1;
  }

  /// Lets go of it for as long as another thread's work is in the way, and returns whether any was.
  /// That thread calls `notify`.
  template <class Test>
  bool wait_while(Test is_in_the_way) {
    if (!is_in_the_way()) return false;
    const bool may_let_go = may_let_go_;
    std::unique_lock held(mutex_, std::adopt_lock);
    changed_.wait(held, [&] { return !is_in_the_way(); });
    held.release();
    begin_turn();
    may_let_go_ = may_let_go;
    return true;
  }
  void notify() { changed_.notify_all(); }

 private:
  struct Restart {};  // Not a std::exception, so that no handler of failures sees it.

  void begin_turn() {
    ++turns_;
    may_let_go_ = true;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t turns_ = 0;
  bool may_let_go_ = true;
};

}  // namespace copyplan::detail

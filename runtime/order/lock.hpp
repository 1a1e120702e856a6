#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace copyplan::detail::inline runtime {

/// A runtime's one mutex, which a call lets go of while it waits for a device.
///
/// If another thread has had a turn meanwhile, what the call had found out may no longer hold, and
/// it starts over. A call must already leave all in order wherever the backend fails it, so that
/// needs nothing more. Nor is progress lost: what was waited for, copied or freed stays so.
class Lock {
 public:
  void lock() {
    mutex_.lock();
    holder_ = {++turns_, true};
  }
  void unlock() { mutex_.unlock(); }
  /// For a call that changes nothing that others plan by. It does not count as a turn.
  [[nodiscard]] std::lock_guard<std::mutex> glance() { return std::lock_guard(mutex_); }

  /// Holds the lock for a call, as many times as that starts over.
  template <class Call>
  auto run(Call call) {
    constexpr int kMostRestarts = 1000;  // Then it keeps the lock, so that it comes to an end.
    const std::lock_guard guard(*this);
    for (int restarts = 0;; ++restarts) {
      holder_.may_let_go = restarts < kMostRestarts;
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

  /// Names the call that holds the lock. An older call has a lower ticket.
  [[nodiscard]] std::uint64_t ticket() const { return holder_.ticket; }
  [[nodiscard]] bool may_let_go() const { return holder_.may_let_go; }

  /// Lets go of the lock for work that throws nothing. Returns whether others have had a turn.
  template <class Work>
  bool let_go_for(Work work) noexcept {
    const Holder own = holder_;
    const std::uint64_t turn = turns_;
    if (own.may_let_go) mutex_.unlock();
    work();
    if (own.may_let_go) mutex_.lock();
    holder_ = own;
    return turns_++ != turn;
  }

  /// Lets go of it for as long as another thread's work is in the way, and returns whether any was.
  /// That thread calls `notify`.
  template <class Test>
  bool wait_while(Test is_in_the_way) {
    if (!is_in_the_way()) return false;
    const Holder own = holder_;
    std::unique_lock held(mutex_, std::adopt_lock);
    changed_.wait(held, [&] { return !is_in_the_way(); });
    held.release();
    holder_ = own;
    ++turns_;
    return true;
  }
  void notify() { changed_.notify_all(); }

 private:
  struct Restart {};  // Not a std::exception, so that nothing takes it for a failure.
  struct Holder {
    std::uint64_t ticket = 0;
    bool may_let_go = true;
  };

  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t turns_ = 0;
  Holder holder_;
};

}  // namespace copyplan::detail::inline runtime

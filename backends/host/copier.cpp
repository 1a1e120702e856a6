#include "host/copier.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>

#include "host/processor.hpp"
#include "host/system.hpp"

namespace copyplan::detail {

class HostCopier::Crew {
 public:
  ~Crew() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_all();
  }

  void wake(unsigned helpers) {
    try {
      while (helpers_.size() < helpers) helpers_.emplace_back([this] { help(); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
    if (sleepers_ == 0) return;
    {
      const std::lock_guard lock(mutex_);
      ++calls_;
    }
    wake_.notify_one();
  }

  void hand_out(const Work& work) {
    work_ = &work;
    grains_ = work.grains();
    unfinished_ = grains_;
    unclaimed_ = grains_;
  }

  void finish() noexcept {
    constexpr std::chrono::microseconds kGrainTime{100};
    while (run_a_grain()) {
    }
    const auto is_done = [&] { return unfinished_.load(std::memory_order_acquire) == 0; };
    if (is_done()) return;
    for (const auto start = Clock::now(); Clock::now() - start < kGrainTime; pause()) {
      if (is_done()) return;
    }
    // A helper has lost its core in the middle of a grain. Sleeping frees this one for it.
    for (Index left = unfinished_; left > 0; left = unfinished_) unfinished_.wait(left);
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool run_a_grain() {
    Index left = unclaimed_.load(std::memory_order_relaxed);
    do {
      if (left == 0) return false;
    } while (!unclaimed_.compare_exchange_weak(left, left - 1, std::memory_order_acquire));
    work_->run(grains_ - left);
    if (--unfinished_ == 0) unfinished_.notify_one();
    return true;
  }

  void help() {
    // Long enough to last from one slot of a ring to the next; waking takes tens of microseconds.
    constexpr std::chrono::microseconds kPatience{200};
    ask_for_prompt_wakeups();
    while (true) {
      for (auto busy = Clock::now(); Clock::now() - busy < kPatience; pause()) {
        if (run_a_grain()) busy = Clock::now();
      }
      std::unique_lock lock(mutex_);
      const std::uint64_t seen = calls_;
      ++sleepers_;
      wake_.wait(lock, [&] { return stopping_ || calls_ != seen; });
      --sleepers_;
      if (stopping_) return;
      lock.unlock();
      // The helpers wake each other, which spares the caller all but one system call.
      wake_.notify_one();
      wake_.notify_one();
    }
  }

  const Work* work_ = nullptr;
  Index grains_ = 0;
  alignas(kCacheLine) std::atomic<Index> unclaimed_ = 0;
  alignas(kCacheLine) std::atomic<Index> unfinished_ = 0;
  std::atomic<unsigned> sleepers_ = 0;
  bool stopping_ = false;
  std::uint64_t calls_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::jthread> helpers_;
};

HostCopier::HostCopier(unsigned threads)
    : helper_count_(threads - 1), forks_(fork_count()), crew_(std::make_unique<Crew>()) {}

// A forked child has the crew's memory but not its threads, and would wait for them for ever.
HostCopier::~HostCopier() {
  if (forks_ != fork_count()) std::ignore = crew_.release();
}

HostCopier::Crew& HostCopier::crew() {
  if (forks_ != fork_count()) {
    std::ignore = std::exchange(crew_, std::make_unique<Crew>()).release();
    forks_ = fork_count();
  }
  return *crew_;
}

void HostCopier::expect(Index weight) {
  if (weight >= kWorthSharing) crew().wake(helper_count_);
}

void HostCopier::start(const Work& work) {
  crew().finish();
  if (work.grains() > helper_count_) crew_->wake(helper_count_);
  crew_->hand_out(work);
}

void HostCopier::finish() noexcept {
  if (forks_ == fork_count()) crew_->finish();
}

}  // namespace copyplan::detail

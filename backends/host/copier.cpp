#include "host/copier.hpp"

#include <atomic>
#include <chrono>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>

#include "host/processor.hpp"
#include "host/seats.hpp"
#include "host/system.hpp"

namespace copyplan::detail {

// Each thread has a share of the grains, which keeps it to its own pages and, when work repeats, to
// what its cache holds. Once through with that, it helps with the others' shares. The caller is
// thread 0.
class HostCopier::Crew {
 public:
  explicit Crew(unsigned threads) : shares_(threads), seats_(threads) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() {
    stopping_ = true;
    ++calls_;
    calls_.notify_all();
  }

  // With `all`, each is woken by the caller, so that one which waits for a core holds up no other.
  // Else they wake each other, which costs the caller less.
  void wake(bool all) {
    seats_.sit(0);
    try {
      while (helpers_.size() + 1 < shares_.size()) {
        helpers_.emplace_back([this, own = helpers_.size() + 1] { help(own); });
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
    // Those that still sleep so soon after a call are on their way, or have found no core.
    if (sleepers_ == 0 || Clock::now() - latest_call_ < kPatience) return;
    latest_call_ = Clock::now();
    ++calls_;
    if (all) return calls_.notify_all();
    calls_.notify_one();
  }

  void hand_out(const Work& work) {
    const Index grains = work.grains();
    if (grains == 0) return;
    const auto first_of = [&](Index share) {
      return static_cast<std::uint32_t>((grains * share + shares_.size() - 1) / shares_.size());
    };
    work_ = &work;
    unfinished_ = grains;
    for (Index i = 0; i < shares_.size(); ++i) {
      shares_[i].left.store({first_of(i), first_of(i + 1)}, std::memory_order_release);
    }
    if (grains > 1) handouts_.fetch_add(1, std::memory_order_release);
  }

  void finish() noexcept {
    constexpr std::chrono::microseconds kGrainTime{40};
    if (is_done()) return;
    run_shares(0);
    while (true) {
      for (const auto start = Clock::now(); Clock::now() - start < kGrainTime; pause()) {
        if (is_done()) return;
      }
      // A helper may have lost its core in the middle of a grain.
      bool has_lent = false;
      for (std::size_t i = 1; i <= helpers_.size(); ++i) {
        if (shares_[i].is_working) has_lent |= seats_.lend_core(i, helpers_[i - 1]);
      }
      if (has_lent && !is_done()) std::this_thread::sleep_for(kGrainTime);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  // Long enough to last from one slot of a ring to the next; waking takes tens of microseconds.
  static constexpr std::chrono::microseconds kPatience{200};

  struct alignas(8) Grains {
    std::uint32_t first;
    std::uint32_t end;
  };
  struct alignas(kCacheLine) Share {
    std::atomic<Grains> left{};
    std::atomic<bool> is_working = false;  // Its thread, on whichever share.
  };

  [[nodiscard]] bool is_done() const { return unfinished_.load(std::memory_order_acquire) == 0; }

  // Its owner takes grains from the front, and the others from the back.
  Index run_share(Share& share, bool is_own) {
    Index done = 0;
    for (Grains left = share.left.load(std::memory_order_relaxed); left.first < left.end;) {
      const Grains rest{left.first + (is_own ? 1 : 0), left.end - (is_own ? 0 : 1)};
      if (!share.left.compare_exchange_weak(left, rest, std::memory_order_acquire)) continue;
      work_->run(is_own ? left.first : rest.end);
      left = rest;
      ++done;
    }
    return done;
  }

  void run_shares(std::size_t own) {
    shares_[own].is_working.store(true, std::memory_order_relaxed);
    for (std::size_t i = 0; i < shares_.size() && !is_done(); ++i) {
      const Index done = run_share(shares_[(own + i) % shares_.size()], i == 0);
      if (done > 0) unfinished_.fetch_sub(done, std::memory_order_release);
    }
    shares_[own].is_working.store(false, std::memory_order_relaxed);
  }

  void work_until_idle(std::size_t own) {
    std::uint64_t handouts = 0;
    for (auto busy = Clock::now(); Clock::now() - busy < kPatience; pause()) {
      if (seats_.return_core(own)) return;
      const std::uint64_t latest = handouts_.load(std::memory_order_acquire);
      if (std::exchange(handouts, latest) == latest) continue;
      if (!seats_.sit_apart(own)) return;
      run_shares(own);
      busy = Clock::now();
    }
  }

  void help(std::size_t own) {
    ask_for_prompt_wakeups();
    while (true) {
      if (seats_.sit_apart(own)) work_until_idle(own);
      seats_.leave(own);
      const int seen = calls_;
      if (stopping_) return;
      ++sleepers_;
      calls_.wait(seen);
      --sleepers_;
      if (stopping_) return;
      calls_.notify_one();
      calls_.notify_one();
      seats_.return_core(own);
    }
  }

  const Work* work_ = nullptr;
  std::vector<Share> shares_;
  Seats seats_;
  alignas(kCacheLine) std::atomic<std::uint64_t> handouts_ = 0;
  alignas(kCacheLine) std::atomic<Index> unfinished_ = 0;
  alignas(kCacheLine) std::atomic<unsigned> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> calls_ = 0;
  Clock::time_point latest_call_;
  std::vector<std::jthread> helpers_;
};

HostCopier::HostCopier(unsigned threads)
    : threads_(threads), forks_(fork_count()), crew_(std::make_unique<Crew>(threads)) {}

// A forked child has the crew's memory but not its threads, and would wait for them for ever.
HostCopier::~HostCopier() {
  if (forks_ != fork_count()) std::ignore = crew_.release();
}

HostCopier::Crew& HostCopier::crew() {
  if (forks_ != fork_count()) {
    std::ignore = std::exchange(crew_, std::make_unique<Crew>(threads_)).release();
    forks_ = fork_count();
  }
  return *crew_;
}

void HostCopier::expect(Index weight) {
  constexpr Index kWorthWakingAll = 2 << 20;
  if (weight >= kWorthSharing) crew().wake(weight >= kWorthWakingAll);
}

void HostCopier::start(const Work& work) {
  crew().finish();
  crew_->hand_out(work);
  if (work.grains() >= threads_) crew_->wake(true);
}

void HostCopier::finish() noexcept {
  if (forks_ == fork_count()) crew_->finish();
}

}  // namespace copyplan::detail

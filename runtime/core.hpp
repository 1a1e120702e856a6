#pragma once

#include <list>

#include "access/fetcher.hpp"
#include "copyplan/backends/host.hpp"
#include "memory/allocator.hpp"
#include "order/lanes.hpp"
#include "order/submissions.hpp"
#include "process.hpp"

namespace copyplan::detail::inline runtime {

/// What a runtime's arrays and buffers share: one lock, the order of work and the memory.
class Core {
 public:
  Core(Backend& used, RuntimeOptions given);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;

  /// Makes a call with the lock, which all below expect; see `Lock::run`. Throws if the runtime has
  /// lost track of its work.
  template <class Call>
  auto run(Call call) {
    process_.store(process_generation(), std::memory_order_relaxed);
    return lock.run([&] {
      if (broken_) std::rethrow_exception(broken_);
      if (!postponed.empty()) close_postponed();
      return call();
    });
  }
  /// Call it while handling an exception that leaves the directories wrong for good.
  void give_up() noexcept { broken_ = std::current_exception(); }
  /// Whether this is a forked child that has not used the runtime. Its destructors then do nothing,
  /// since the device, and any thread that held the lock, stayed with the parent.
  [[nodiscard]] bool is_inherited() const { return process_ != process_generation(); }
  /// Closes the postponed accesses whose captures have ended.
  void close_postponed() noexcept;
  /// Readies a stream of the caller's for work, and returns its id. Throws `unsupported` during a
  /// graph capture, where the directories would count on work that has not run.
  std::uint64_t enter(Stream stream);

  /// See `Fetcher::fetch`.
  bool fetch(std::span<const Reads> reads, Stream stream, bool may_use_lane = false);
  /// Fetches on a lane, and waits for it.
  void fetch_now_or_restart(const Reads& reads);
  /// The lane for an array's copies that this thread will wait for.
  Lane lane_for(const ArrayState& array);

  /// Submits copies after the work that they conflict with, and records them. `arrive` then tells
  /// the directories, given whether others have had a turn; that is also the result.
  bool submit(Work& work, Stream stream, const std::function<void()>& copy,
              const std::function<void(bool is_disturbed)>& arrive);
  /// Hands transfers to the backend, or to the CPU where the backend has no link within the host.
  /// It needs no lock.
  void transmit(std::span<const Transfer> transfers, Stream stream, Checks checks = Checks::none);
  void count(const Transfer& transfer);
  /// Records work that was queued on a stream, or else loses it and throws.
  void record(Work& work, Stream stream, bool is_incomplete = false);
  /// For work that no fence can follow: waits for its devices, and trusts nothing that it wrote.
  void lose(const Work& work) noexcept;

  /// Makes a stream wait for the work that the touches conflict with.
  void order(std::span<const Touch> touches, Stream stream);
  /// Waits for that work on the host, and lets go of the lock meanwhile.
  void await(std::span<const Touch> touches);
  /// The same for a caller with no open access to keep others off.
  void await_or_restart(std::span<const Touch> touches);
  /// Waits for all work so far.
  void synchronize();
  /// Runs a call that asks after fences. If it finds a failure, repairs the directories and throws.
  template <class Call>
  void watch(Call call) {
    try {
      call();
    } catch (const std::bad_alloc&) {
      throw;
    } catch (...) {
      history.recover();
      throw;
    }
  }

  Backend& backend;
  const RuntimeOptions options;
  const Topology topology;  ///< The backend's, with a link within the host.
  Lock lock;
  Submissions submissions{lock};
  History history{backend};
  Lanes lanes{backend};
  Allocator allocator{*this};
  std::map<std::pair<Memory, Memory>, LinkCounters> counters;
  std::uint64_t arrays_made = 0;
  /// Accesses that were closed while their streams were being captured, and so stay open for now.
  std::vector<Opening*> postponed;

 private:
  [[nodiscard]] std::vector<Mark> conflicts(std::span<const Touch> touches) const;
  bool let_go_until(std::span<const Mark> marks);
  void confirm(std::span<const Mark> marks);

  std::optional<HostBackend> cpu_;  // Only if the backend has no link within the host.
  std::exception_ptr broken_;
  std::atomic<unsigned> process_ = process_generation();
  std::list<Fetcher> fetchers_;
  std::vector<Mark> marks_;
};

}  // namespace copyplan::detail::inline runtime

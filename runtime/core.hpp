#pragma once

#include <list>

#include "fetcher.hpp"
#include "process.hpp"
#include "submissions.hpp"

namespace copyplan::detail {

/// What a runtime's arrays and buffers share: one lock, and the order of work. Copying is left to
/// a `Fetcher`, and the budgets to the `Allocator`.
class Core {
 public:
  Core(Backend& used, RuntimeOptions given);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core();

  /// Makes a call with the lock, which all below expect; see `Lock::run`.
  template <class Call>
  auto run(Call call) {
    process_.store(process_generation(), std::memory_order_relaxed);
    return lock.run(call);
  }
  /// Whether this is a forked child that has not used the runtime. Its destructors then do nothing,
  /// since the device, and any thread that held the lock, stayed with the parent.
  [[nodiscard]] bool is_inherited() const { return process_ != process_generation(); }
  /// Throws `unsupported` during a graph capture: the directories would count on work that has not
  /// run.
  void refuse_capture(Stream stream);

  /// Queues on a stream, as one submission, the copies that the reads need, after the work that
  /// they conflict with. Submissions of those elements, or to that stream, have been waited for.
  /// Returns whether others have had a turn since it submitted; before that, it may start over.
  bool fetch(std::span<const Reads> reads, Stream stream);
  /// The same on a stream of the runtime's, and waits for it.
  void fetch_now_or_restart(const Reads& reads);

  /// Makes a stream wait for the work that the touches conflict with.
  void order(std::span<const Touch> touches, Stream stream);
  /// Waits for that work on the host, and lets go of the lock meanwhile.
  void await(std::span<const Touch> touches);
  /// The same for a caller with no open access to keep others off.
  void await_or_restart(std::span<const Touch> touches);
  /// Waits for all work so far.
  void synchronize();
  /// Runs a call that asks after fences. If it finds a failure, repairs the directories and throws.
  void watch(const std::function<void()>& call);

  /// One of the runtime's own streams, on which nothing else is queued.
  class Loan {
   public:
    Loan(Core& core, const ArrayState& array);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() { core_.idle_streams_.insert(std::move(stream_)); }
    operator Stream() const { return stream_.mapped().get(); }

   private:
    Core& core_;
    std::multimap<Memory, OwnedStream>::node_type stream_;
  };

  Backend& backend;
  const RuntimeOptions options;
  const Topology topology;
  Lock lock;
  Submissions submissions{lock};
  History history{backend};
  std::unique_ptr<class Allocator> allocator;
  std::vector<Work*> open_work;
  std::map<std::pair<Memory, Memory>, LinkCounters> counters;

 private:
  [[nodiscard]] std::vector<Mark> conflicts(std::span<const Touch> touches) const;
  bool let_go_until(std::span<const Mark> marks);
  void confirm(std::span<const Mark> marks);

  std::atomic<unsigned> process_ = process_generation();
  std::list<Fetcher> fetchers_;
  std::vector<Mark> marks_;
  std::multimap<Memory, OwnedStream> idle_streams_;
};

}  // namespace copyplan::detail

#pragma once

#include <mutex>

#include "copyplan/planner/planner.hpp"
#include "history.hpp"

namespace copyplan::detail {

/// What a runtime's arrays and buffers share: one lock, the order of work, and the moving of bytes.
/// Its other job, the budgets, is in `Allocator`.
class Core {
 public:
  Core(Backend& used, RuntimeOptions given);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core();

  /// Every other call expects this to be held. Throws if the runtime has lost track of its work.
  [[nodiscard]] std::unique_lock<std::mutex> enter();
  /// Call it while handling the exception by which the runtime loses track.
  void give_up() noexcept { broken_ = std::current_exception(); }

  /// Reads of one array.
  struct Reads {
    ArrayState* array;
    std::span<const Request> requests;
    Uninitialized uninitialized = Uninitialized::refuse;
  };
  /// Queues on a stream, as one submission, the copies that the reads need, after the work that
  /// they conflict with.
  void fetch(std::span<const Reads> reads, Stream stream);
  /// The same on a stream of the runtime's, and waits for it.
  void fetch_now(const Reads& reads);

  /// Makes a stream wait for the work that the touches conflict with.
  void order(std::span<const Touch> touches, Stream stream);
  /// Waits for that work on the host, without the lock if one is given.
  void await(std::span<const Touch> touches, std::unique_lock<std::mutex>* lock = nullptr);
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
  std::mutex mutex;
  History history{backend};
  std::unique_ptr<class Allocator> allocator;
  std::vector<Work*> open_work;
  std::map<std::pair<Memory, Memory>, LinkCounters> counters;

 private:
  Schedule& next_schedule(ArrayState& array);
  void plan(const Reads& reads, Schedule& schedule);
  bool plan_apart(const Reads& reads);
  void add_touches(const ArrayState& array, const Schedule& schedule, std::vector<Touch>& touches);

  struct Planned {
    ArrayState* array = nullptr;
    Schedule schedule;
  };
  struct Ends {
    std::size_t key;  // Source and destination.
    std::size_t copy;
  };
  struct Traffic {
    LinkCounters* link;
    std::uint64_t copies;
    std::uint64_t bytes;
  };

  std::exception_ptr broken_;
  Planner planner_;
  Options plan_options_;
  std::vector<Planned> schedules_;
  std::size_t planned_ = 0;
  std::vector<Ends> order_;
  std::vector<Ends> spare_order_;
  BoundSchedule bound_;
  std::vector<Traffic> traffic_;
  std::vector<Mark> marks_;
  std::multimap<Memory, OwnedStream> idle_streams_;
};

}  // namespace copyplan::detail

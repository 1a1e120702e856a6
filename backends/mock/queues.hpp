#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <random>

#include "copyplan/backends/backend.hpp"

namespace copyplan::detail {

/// The mock's streams: work waits here, and runs as late and as shuffled as the waits allow.
/// All calls but those of a fence expect `mutex` to be held.
class Queues : public std::enable_shared_from_this<Queues> {
 public:
  /// Throws to fail.
  using Work = std::function<void()>;

  explicit Queues(std::uint64_t seed) : random(seed), queues_(1) {}

  Stream open();
  void close(Stream stream) noexcept;
  void push(Stream stream, Work work);
  Fence mark(Stream stream);
  void wait(Stream stream, const Fence& fence);
  void drain() noexcept;
  /// Throws unless the stream is open.
  void check(Stream stream) { find(stream); }
  [[nodiscard]] std::uint64_t queued() const { return queued_; }

  std::mutex mutex;
  std::mt19937_64 random;

 private:
  struct Queue;
  struct Point {
    Queue* queue = nullptr;
    bool passed = false;
    std::exception_ptr failure;
  };
  struct Item {  // One of the three.
    Work work;
    std::shared_ptr<Point> marks;
    std::shared_ptr<Point> awaits;
  };
  struct Queue {
    std::deque<Item> items;
    std::exception_ptr failure;  // Since its latest fence.
    bool is_open = true;
  };
  class Signal;

  Queue& find(Stream stream);
  static bool can_run(const Queue& queue);
  void run_front(Queue& queue) noexcept;
  bool run_any() noexcept;
  void run_until(const Point& point) noexcept;

  std::list<Queue> queues_;  // The first is the default stream.
  std::uint64_t queued_ = 0;
};

}  // namespace copyplan::detail

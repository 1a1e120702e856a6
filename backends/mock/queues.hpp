#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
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
  /// How many items the stream has been given.
  std::uint64_t position(Stream stream);
  /// With `since`, the fence is that of `Backend::fence_since`.
  Fence mark(Stream stream, std::optional<std::uint64_t> since = {});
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
    std::optional<std::uint64_t> since{};
  };
  struct Item {  // One of the three.
    Work work;
    std::shared_ptr<Point> marks;
    std::shared_ptr<Point> awaits;
  };
  struct Queue {
    std::deque<Item> items;
    std::exception_ptr failure;  // The first since its latest plain fence.
    std::exception_ptr latest_failure;
    std::uint64_t finished = 0;   // Items.
    std::uint64_t failed_at = 0;  // The position just after the latest failure.
    bool is_open = true;
  };
  class Signal;

  Queue& find(Stream stream);
  static bool can_run(const Queue& queue);
  static void note_failure(Queue& queue, const std::exception_ptr& failure);
  void run_front(Queue& queue) noexcept;
  bool run_any() noexcept;
  void run_until(const Point& point) noexcept;

  std::list<Queue> queues_;  // The first is the default stream.
  std::uint64_t queued_ = 0;
};

}  // namespace copyplan::detail

#include "mock/queues.hpp"

#include <algorithm>

#include "common/fail.hpp"

namespace copyplan::detail {
namespace {

// Each waiter gets an error of its own. ThreadSanitizer cannot see the reference counts of an
// exception or its message, and would report a race where threads share one.
[[noreturn]] void throw_own(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    throw Error(error.code, error.what(), error.range);
  }
}

}  // namespace

class Queues::Signal final : public Fence::Signal {
 public:
  Signal(std::shared_ptr<Queues> owner, std::shared_ptr<Point> marked)
      : queues(std::move(owner)), point(std::move(marked)) {}

  bool ready() override {
    const std::lock_guard lock(queues->mutex);
    if (!point->passed && queues->random() % 2 == 0) queues->run_any();
    if (point->failure) throw_own(point->failure);
    return point->passed;
  }
  void wait() override {
    const std::lock_guard lock(queues->mutex);
    queues->run_until(*point);
    if (point->failure) throw_own(point->failure);
  }

  std::shared_ptr<Queues> queues;
  std::shared_ptr<Point> point;
};

Stream Queues::open() {
  queues_.remove_if([](const Queue& queue) { return !queue.is_open && queue.items.empty(); });
  return Stream::from_handle(&queues_.emplace_back());
}

void Queues::close(Stream stream) noexcept {
  for (Queue& queue : queues_) queue.is_open &= &queue != stream.handle();
}

Queues::Queue& Queues::find(Stream stream) {
  if (stream.handle() == nullptr) return queues_.front();
  for (Queue& queue : queues_) {
    if (&queue == stream.handle() && queue.is_open) return queue;
  }
  invalid("the stream is not one of this backend's, or was destroyed");
}

void Queues::push(Stream stream, Work work) {
  find(stream).items.push_back({std::move(work), nullptr, nullptr});
  ++queued_;
}

std::uint64_t Queues::position(Stream stream) {
  const Queue& queue = find(stream);
  return queue.finished + queue.items.size();
}

Fence Queues::mark(Stream stream, std::optional<std::uint64_t> since) {
  Queue& queue = find(stream);
  const auto point = std::make_shared<Point>(Point{&queue, false, nullptr, since});
  Fence fence(std::make_shared<Signal>(shared_from_this(), point));
  queue.items.push_back({nullptr, point, nullptr});
  if (queue.items.size() == 1) run_front(queue);
  return fence;
}

void Queues::wait(Stream stream, const Fence& fence) {
  Queue& queue = find(stream);
  if (fence.signal() == nullptr) return;
  const auto* const signal = dynamic_cast<const Signal*>(fence.signal());
  if (signal == nullptr || signal->queues.get() != this) {
    invalid("the fence is not one of this backend's");
  }
  queue.items.push_back({nullptr, nullptr, signal->point});
}

bool Queues::can_run(const Queue& queue) {
  return !queue.items.empty() &&
         (!queue.items.front().awaits || queue.items.front().awaits->passed);
}

void Queues::note_failure(Queue& queue, const std::exception_ptr& failure) {
  if (!queue.failure) queue.failure = failure;
  queue.latest_failure = failure;
  queue.failed_at = queue.finished;
}

void Queues::run_front(Queue& queue) noexcept {
  const Item item = std::move(queue.items.front());
  queue.items.pop_front();
  ++queue.finished;
  if (item.marks && item.marks->since) {
    const bool has_failed = queue.failed_at > *item.marks->since;
    *item.marks = {nullptr, true, has_failed ? queue.latest_failure : nullptr};
  } else if (item.marks) {
    *item.marks = {nullptr, true, std::exchange(queue.failure, nullptr)};
  } else if (item.awaits) {
    if (item.awaits->failure) note_failure(queue, item.awaits->failure);
  } else {
    --queued_;
    try {
      item.work();
    } catch (...) {
      note_failure(queue, std::current_exception());
    }
  }
}

bool Queues::run_any() noexcept {
  const auto count = static_cast<std::uint64_t>(std::ranges::count_if(queues_, can_run));
  if (count == 0) return false;
  std::uint64_t skip = random() % count;
  for (Queue& queue : queues_) {
    if (can_run(queue) && skip-- == 0) run_front(queue);
  }
  return true;
}

// Mostly runs only what the point depends on, so that other work stays pending and a missing wait
// shows; now and then runs other work early, so that a missing wait shows the other way too.
void Queues::run_until(const Point& point) noexcept {
  const bool shuffle = random() % 2 == 0;
  while (!point.passed) {
    if (shuffle && random() % 2 == 0 && run_any()) continue;
    Queue* queue = point.queue;
    while (!can_run(*queue)) queue = queue->items.front().awaits->queue;
    run_front(*queue);
  }
}

void Queues::drain() noexcept {
  while (run_any()) {
  }
}

}  // namespace copyplan::detail

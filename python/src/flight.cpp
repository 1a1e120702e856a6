#include "flight.hpp"

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <thread>

#include "common/fail.hpp"

namespace copyplan::python {

// Flights that may be unfinished, oldest first. Each new one lets go of a few old ones, and a timer
// does so for a program that has stopped copying.
struct Flight::Registry {
  // It is never destroyed, as its tensors could not be released without an interpreter.
  static Registry& get() {
    static auto* const registry = new Registry;
    return *registry;
  }

  bool retire_if_finished(const std::shared_ptr<Flight>& flight) {
    if (!flight->poll()) return false;
    if (flight->failure_) failed.push_back(flight);
    return true;
  }

  // Releasing a tensor can run any Python code, another copy included, so a flight is out of the
  // list while it is polled.
  void retire_oldest(std::size_t most) {
    for (; most > 0 && !flights.empty(); --most) {
      std::shared_ptr<Flight> oldest = std::move(flights.front());
      flights.pop_front();
      if (!retire_if_finished(oldest)) return flights.push_front(std::move(oldest));
    }
  }

  static int on_timer(void* /*unused*/) {
    Registry& self = get();
    self.has_timer = false;
    for (const std::shared_ptr<Flight>& flight : std::exchange(self.flights, {})) {
      if (!self.retire_if_finished(flight)) self.flights.push_back(flight);
    }
    if (!self.flights.empty()) self.start_timer();
    return 0;
  }

  // The thread never takes the GIL: the interpreter runs `on_timer` between two bytecodes.
  void start_timer() {
    if (is_exiting || has_timer.exchange(true)) return;
    ++timer_threads;
    std::thread([this] {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      if (is_exiting || Py_AddPendingCall(&on_timer, nullptr) != 0) has_timer = false;
      --timer_threads;
    }).detach();
  }

  std::deque<std::shared_ptr<Flight>> flights;
  std::deque<std::shared_ptr<Flight>> failed;
  std::atomic<bool> has_timer = false;
  std::atomic<bool> is_exiting = false;
  std::atomic<int> timer_threads = 0;
  pid_t process = getpid();
};

std::shared_ptr<Flight> Flight::start(Fence fence, std::vector<std::shared_ptr<void>> owners) {
  auto flight = std::make_shared<Flight>();
  flight->fence_ = std::move(fence);
  flight->owners_ = std::move(owners);
  Registry& registry = Registry::get();
  registry.retire_oldest(2);
  registry.flights.push_back(flight);
  registry.start_timer();
  return flight;
}

void Flight::report_failure() {
  std::deque<std::shared_ptr<Flight>>& failed = Registry::get().failed;
  while (!failed.empty()) {
    const std::shared_ptr<Flight> flight = std::move(failed.front());
    failed.pop_front();
    if (std::exchange(flight->is_reported_, true)) continue;
    try {
      std::rethrow_exception(flight->failure_);
    } catch (const Error& error) {
      detail::fail(error.code, "an earlier copy failed: ", error.what());
    }
  }
}

void Flight::finish_all() {
  Registry& registry = Registry::get();
  if (registry.process != getpid()) return;  // A forked child has neither our threads nor CUDA.
  registry.is_exiting = true;
  while (registry.timer_threads > 0 || !registry.flights.empty()) {
    registry.retire_oldest(registry.flights.size());
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  report_failure();
}

bool Flight::poll() {
  try {
    if (!fence_.ready()) return false;
  } catch (const Error&) {
    failure_ = std::current_exception();
  }
  fence_ = {};
  const std::vector released = std::move(owners_);
  return true;
}

bool Flight::ready() {
  if (!poll()) return false;
  is_reported_ = true;
  if (failure_) std::rethrow_exception(failure_);
  return true;
}

void Flight::wait() {
  try {
    const Fence fence = fence_;  // Another thread may poll meanwhile.
    const nanobind::gil_scoped_release unlocked;
    fence.wait();
  } catch (const Error&) {
    failure_ = std::current_exception();
  }
  ready();
}

}  // namespace copyplan::python

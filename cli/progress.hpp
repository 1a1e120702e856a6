#pragma once

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <iostream>
#include <thread>

namespace copyplan::cli {

/// Once work has taken a second, shows on a terminal how far it is, and wipes that at the end.
class ProgressLine {
 public:
  explicit ProgressLine(bool is_wanted = true) {
    if (!is_wanted || isatty(STDERR_FILENO) == 0) return;
    painter_ = std::jthread([this](const std::stop_token& stop) { paint(stop); });
  }

  /// Until this is called, the scenario is being read.
  [[nodiscard]] auto counting(std::size_t steps) {
    steps_ = steps;
    return [this](std::size_t done) { done_ = done; };
  }

 private:
  void paint(const std::stop_token& stop) const {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleeper;
    int seconds = 0;
    while (!sleeper.wait_for(lock, stop, std::chrono::seconds(1),
                             [&] { return stop.stop_requested(); })) {
      const std::string doing =
          steps_ == 0 ? "reading"
                      : std::to_string(done_) + " of " + std::to_string(steps_) + " steps done";
      std::cerr << "\r\033[K" + doing + ", " + std::to_string(++seconds) + " s";
    }
    if (seconds > 0) std::cerr << "\r\033[K";
  }

  std::atomic<std::size_t> steps_ = 0;
  std::atomic<std::size_t> done_ = 0;
  std::jthread painter_;
};

}  // namespace copyplan::cli

#pragma once

#include <atomic>

#include "copyplan/backends/backend.hpp"
#include "cuda/calls.hpp"

namespace copyplan::cuda {

/// CUDA would ruin the capture, or answer as if the work had run.
[[noreturn]] inline void refuse_wait_for_capture() {
  detail::fail(ErrorCode::unsupported,
               "work that is captured in a graph does not run, and cannot be waited for");
}

/// What stands behind a fence.
class EventSignal final : public Fence::Signal {
 public:
  void record(const Queue& queue) {
    is_captured_ = queue.is_capturing();
    is_passed_ = false;
    event_.record(queue);
  }
  void hold_back(cudaStream_t stream) const { event_.hold_back(stream); }

  bool ready() override {
    if (is_captured_) refuse_wait_for_capture();
    if (!is_passed_ && event_.ready()) is_passed_ = true;
    return is_passed_;
  }
  void wait() override {
    if (is_captured_) refuse_wait_for_capture();
    if (!is_passed_) event_.wait();
    is_passed_ = true;
  }

 private:
  cuda::Event event_;
  bool is_captured_ = false;
  std::atomic<bool> is_passed_ = false;  // This still answers once CUDA has shut down.
};

}  // namespace copyplan::cuda

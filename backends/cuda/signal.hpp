#pragma once

#include <atomic>

#include "copyplan/backends/backend.hpp"
#include "cuda/index_faults.hpp"
#include "index_lists.hpp"

namespace copyplan::cuda {

/// CUDA would ruin the capture, or answer as if the work had run.
[[noreturn]] inline void refuse_wait_for_capture() {
  detail::fail(ErrorCode::unsupported,
               "work that is captured in a graph does not run, and cannot be waited for");
}

/// What stands behind a fence.
class EventSignal final : public Fence::Signal {
 public:
  /// With `faults`, the fence answers for the indices of the stream's work since its previous one.
  void record(const Queue& queue, std::shared_ptr<IndexFaults> faults) {
    is_captured_ = queue.is_capturing();
    is_passed_ = false;
    has_bad_index_ = false;
    event_.record(queue);
    faults_ = is_captured_ ? nullptr : std::move(faults);
    tickets_.clear();
    if (faults_) faults_->collect(queue, tickets_);
  }
  void hold_back(const Queue& queue) const {
    event_.hold_back(queue.stream);
    if (!tickets_.empty() && !queue.is_capturing()) faults_->inherit(queue, tickets_);
  }

  bool ready() override {
    if (is_captured_) refuse_wait_for_capture();
    if (!is_passed_ && !event_.ready()) return false;
    pass();
    return true;
  }
  void wait() override {
    if (is_captured_) refuse_wait_for_capture();
    if (!is_passed_) event_.wait();
    pass();
  }

 private:
  void pass() {
    if (!is_passed_ && faults_ && faults_->any(tickets_)) has_bad_index_ = true;
    is_passed_ = true;
    if (has_bad_index_) detail::report_bad_index();
  }

  cuda::Event event_;
  std::shared_ptr<IndexFaults> faults_;
  IndexFaults::Tickets tickets_;
  bool is_captured_ = false;
  std::atomic<bool> is_passed_ = false;  // These two still answer once CUDA has shut down.
  std::atomic<bool> has_bad_index_ = false;
};

}  // namespace copyplan::cuda

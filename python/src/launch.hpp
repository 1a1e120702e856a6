#pragma once

#include <functional>

#include "flight.hpp"
#include "tensor.hpp"

namespace copyplan::python {

/// Runs work on some tensors in the order that their frameworks expect: after what is queued on
/// their current streams, and before what follows there.
class Launch {
 public:
  /// The work runs on the stream of the first tensor that is on a GPU.
  void add(const Tensor& tensor);

  /// The process's own: CUDA if a tensor is on a GPU, or else the host's.
  [[nodiscard]] Backend& backend() const;
  /// Calls `work` without the GIL, to set something up where the tensors are.
  void prepare(const std::function<void()>& work) const;
  /// Calls `submit` without the GIL. If `waits`, or if a framework's stream is unknown, the work
  /// has finished on return. `needed` stays alive with the tensors.
  std::shared_ptr<Flight> run(bool waits, const std::function<void(Stream)>& submit,
                              std::shared_ptr<void> needed = {}) &&;

 private:
  // A default stream is one of several, and only its device tells which.
  struct Queue {
    Memory memory;
    CUstream_st* stream;

    bool operator==(const Queue&) const = default;
  };

  [[nodiscard]] std::optional<Fence> enqueue(bool waits,
                                             const std::function<void(Stream)>& submit) const;

  boost::container::small_vector<Queue, 2> queues_;
  std::vector<std::shared_ptr<void>> owners_;
  bool has_unknown_stream_ = false;
};

/// Zero without a driver, or in a build without CUDA.
int gpu_count();

}  // namespace copyplan::python

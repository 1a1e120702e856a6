#pragma once

#include <copyplan/backends/cuda.hpp>
#include <copyplan/backends/mock.hpp>
#include <copyplan/runtime.hpp>
#include <iostream>

#include "kernels.hpp"

namespace examples {

using namespace copyplan;

/// Runs `body(i, j, k)` for each element of a box, as a kernel.
template <class Body>
void launch_on_gpu(Stream stream, const Box& box, const Body& body);

template <class Body>
void loop(const Box& box, const Body& body) {
  const auto along = [&](std::size_t axis) { return axis < box.rank() ? box[axis] : Range{0, 1}; };
  for (Index i = along(0).begin; i < along(0).end; ++i) {
    for (Index j = along(1).begin; j < along(1).end; ++j) {
      for (Index k = along(2).begin; k < along(2).end; ++k) body(i, j, k);
    }
  }
}

/// One GPU, offered as eight memories; where there is none, the mock.
class Machine {
 public:
  explicit Machine([[maybe_unused]] bool may_use_gpu = true) {
#ifdef COPYPLAN_HAS_CUDA
    if (may_use_gpu && CudaBackend::device_count() > 0) {
      backend_ = std::make_unique<CudaBackend>(CudaOptions{.devices = {0}, .memories = 8});
      return;
    }
#endif
    backend_ = std::make_unique<MockBackend>();
    mock_ = static_cast<MockBackend*>(backend_.get());
  }

  [[nodiscard]] Backend& backend() const { return *backend_; }
  [[nodiscard]] MockBackend* mock() const { return mock_; }

  template <class Body>
  void launch(Stream stream, const Box& box, const Body& body) const {
#ifdef COPYPLAN_HAS_CUDA
    if (mock_ == nullptr) return launch_on_gpu(stream, box, body);
#endif
    mock_->launch(stream, [=] { loop(box, body); });
  }

  /// An example's exit status.
  [[nodiscard]] int report(bool is_right) const {
    std::cout << (is_right ? "right" : "WRONG")
              << (mock_ != nullptr ? " on the mock\n" : " on CUDA\n");
    return is_right ? 0 : 1;
  }

 private:
  std::unique_ptr<Backend> backend_;
  MockBackend* mock_ = nullptr;
};

}  // namespace examples

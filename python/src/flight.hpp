#pragma once

#include <exception>
#include <memory>
#include <vector>

#include "copyplan/backends/backend.hpp"

// Everything here is called with the GIL held.

namespace copyplan::python {

/// Queued work, and the tensors that it keeps alive until it has finished.
class Flight {
 public:
  Flight() = default;  ///< It has finished.

  /// The flight lasts until it has finished, whether or not the caller keeps it.
  static std::shared_ptr<Flight> start(Fence fence, std::vector<std::shared_ptr<void>> owners);
  /// Throws the failure of a finished flight that nobody has asked about.
  static void report_failure();
  /// Waits for all flights. The interpreter calls it as it exits.
  static void finish_all();

  /// Both throw if the work has failed.
  bool ready();
  void wait();

 private:
  struct Registry;

  /// Whether it has finished, well or not.
  bool poll();

  Fence fence_;
  std::vector<std::shared_ptr<void>> owners_;
  std::exception_ptr failure_;
  bool is_reported_ = false;
};

}  // namespace copyplan::python

#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "copyplan/backends/backend.hpp"
#include "copyplan/planner/schedule.hpp"

// What the module `_mpi` gives to `_core`. They are apart so that only a program that passes a
// communicator loads an MPI library.

namespace copyplan::python {

/// The ranks of a communicator. Rank N has the memories `hostN` and `gpuN`.
class Ranks {
 public:
  struct Placement {
    int rank;
    Layout layout;
    Storage storage;  ///< Only on that rank.
  };
  struct Array {
    std::vector<Schedule> schedules;
    std::vector<Placement> placements;
  };

  virtual ~Ranks() = default;
  [[nodiscard]] virtual Topology topology() const = 0;
  /// Both are collective. A run has finished when it returns.
  virtual void prepare(std::span<const Array> arrays) = 0;
  virtual void run(Stream stream) = 0;
};

struct MpiLibrary {
  static constexpr const char* kCapsuleName = "copyplan._mpi.library";

  /// As `MPI_Get_library_version` gives it.
  std::string (*version)();
  /// Collective. It takes the communicator's Fortran handle.
  std::unique_ptr<Ranks> (*join)(int communicator, Backend& local);
};

}  // namespace copyplan::python

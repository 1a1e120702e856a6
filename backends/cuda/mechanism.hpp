#pragma once

#include "copyplan/planner/layout.hpp"
#include "cuda/tune.hpp"

namespace copyplan::cuda {

enum class Route : std::uint8_t { upload, download, device, peer, host };

enum class Mechanism : std::uint8_t {
  engine,  ///< A call to the copy engines for each copy, or one batch call.
  kernel,  ///< The fused kernel.
  ring,    ///< The CPU, through the pinned ring where a GPU is at the other end.
};

/// All that the choice of a mechanism depends on.
struct Group {
  Route route = Route::device;
  Extent extent{};            ///< Of each copy.
  std::uint64_t company = 1;  ///< The copies in the submission.
  bool pageable = false;
  bool straddles = false;  ///< It is pinned, but by several registrations. No engine takes that.
  bool kernel_allowed = true;
};

/// Contiguous bytes from which an engine's call is lost in the time of the copy.
inline std::uint64_t long_copy_bytes(Route route) {
  return route == Route::device ? TUNE(LONG_DEV, 256 << 20) : TUNE(LONG_LINK, 1 << 20);
}

/// A call into CUDA costs 2 to 5 µs and a launch a little more, so the engines get copies that are
/// alone or long, and the kernel the rest.
inline Mechanism choose(const Group& group) {
  const bool is_alone = group.company == 1 && group.extent.dims() == 1;
  if (group.pageable) {
    // The driver stages a lone small copy faster than a trip through the ring.
    const bool is_small = is_alone && group.extent.width <= TUNE(SMALL_PAGEABLE, 64 << 10);
    return is_small && group.route != Route::host ? Mechanism::engine : Mechanism::ring;
  }
  if (group.straddles || group.route == Route::host) {  // An engine would block between hosts.
    return group.kernel_allowed ? Mechanism::kernel : Mechanism::ring;
  }
  const bool is_long = group.extent.width >= long_copy_bytes(group.route);
  return !group.kernel_allowed || is_alone || is_long ? Mechanism::engine : Mechanism::kernel;
}

}  // namespace copyplan::cuda

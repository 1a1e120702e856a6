#pragma once

#include "copyplan/planner/strided.hpp"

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
  bool is_streamed = false;  ///< It is in one of a long series of submissions.
};

inline constexpr std::uint64_t kFewCopies = 4;

/// Contiguous bytes from which an engine's call is lost in the time of the copy.
constexpr std::uint64_t long_copy_bytes(Route route) {
  if (route == Route::device) return 256 << 20;
  return route == Route::upload ? 8 << 20 : 2 << 20;
}

/// The part of its share of the GPU that the kernel takes on a route. The host link is full long
/// before the GPU is, and blocks that wait for it, most of all with stores, hold up other kernels.
constexpr unsigned share_divisor(Route route) {
  return route == Route::device || route == Route::peer ? 1 : route == Route::upload ? 4 : 16;
}

/// A call into CUDA costs 2 to 5 µs and a launch a little more, so the engines get copies that are
/// few or long, and the kernel the rest.
constexpr Mechanism choose(const Group& group) {
  constexpr std::uint64_t kDriverStagesBytes = 64 << 10;
  const bool is_over_link = group.route == Route::upload || group.route == Route::download;
  // Each pageable download blocks for a round trip, and each copy within a GPU is a launch.
  const bool calls_are_cheap = group.route == Route::upload || (is_over_link && !group.pageable);
  // A series of uploads goes half as fast again by the kernel as by a few engine calls each.
  const bool is_among_few = group.extent.dims() == 1 &&
                            !(group.is_streamed && group.route == Route::upload) &&
                            group.company <= (calls_are_cheap ? kFewCopies : 1);
  if (group.pageable) {
    const bool is_small = group.extent.width * group.company <= kDriverStagesBytes;
    return is_over_link && is_among_few && is_small ? Mechanism::engine : Mechanism::ring;
  }
  if (group.straddles || group.route == Route::host) {  // An engine would block between hosts.
    return group.kernel_allowed ? Mechanism::kernel : Mechanism::ring;
  }
  const bool is_long = group.extent.width >= long_copy_bytes(group.route);
  return !group.kernel_allowed || is_among_few || is_long ? Mechanism::engine : Mechanism::kernel;
}

}  // namespace copyplan::cuda

#pragma once

#include "copyplan/backends/transfer.hpp"

namespace copyplan::cuda {

enum class Route : std::uint8_t { upload, download, device, peer, host };

enum class Mechanism : std::uint8_t {
  engine,  ///< A call to the copy engines for each copy, or one batch call.
  kernel,  ///< The copy kernel, which takes many transfers in one launch.
  tiles,   ///< The permute kernel.
  detour,  ///< Over the host link in the host's order, and rearranged within the GPU.
  ring,    ///< The CPU, through the pinned ring where a GPU is at the other end.
};

/// All that the choice of a mechanism depends on.
struct Group {
  Route route = Route::device;
  std::uint64_t width = 0;    ///< Of each run.
  std::uint64_t company = 1;  ///< The copies in the submission.
  std::uint64_t runs = 1;     ///< Of each item.
  std::uint64_t items = 1;
  std::uint64_t host_width = 0;  ///< The contiguous bytes on the host's side, in its own order.
  bool is_pitched = false;       ///< The runs are rows, which one call to the engines takes.
  bool is_permuted = false;
  bool is_indexed = false;
  bool has_gpu_list = false;
  bool pageable = false;
  bool straddles = false;  ///< It is pinned, but by several registrations. No engine takes that.
  bool kernel_allowed = true;
  bool detour_allowed = true;
  bool is_streamed = false;  ///< It is in one of a series of the ring's slots.
};

inline constexpr std::uint64_t kFewCopies = 4;

constexpr bool is_over_link(Route route) {
  return route == Route::upload || route == Route::download;
}

/// Contiguous bytes from which an engine's call is lost in the time of the copy.
constexpr std::uint64_t long_copy_bytes(Route route) {
  if (route == Route::device) return 256 << 20;
  return route == Route::upload ? 8 << 20 : 2 << 20;
}

/// The copy kernel takes anything, but wastes most of each memory access on narrow runs that are
/// not in the same order on both sides. The other ways cost launches of their own.
constexpr Mechanism choose_kernel(const Group& group) {
  constexpr std::uint64_t kNarrowOverLink = 128;
  constexpr std::uint64_t kNarrowInGpu = 64;
  const std::uint64_t item_bytes = group.width * group.runs;
  const std::uint64_t bytes = item_bytes * group.items;
  // An item that a bad index skips on one leg would still move on the other.
  const bool may_detour = is_over_link(group.route) && group.detour_allowed && !group.has_gpu_list;
  if (may_detour && group.width < kNarrowOverLink && group.host_width >= kNarrowOverLink &&
      bytes >= 512 << 10) {
    return Mechanism::detour;
  }
  // It also spends longer on the address of a narrow word than the GPU's memory does on its bytes.
  const bool has_many_narrow_words = group.route == Route::device &&
                                     group.width < 2 * kNarrowInGpu && group.width % 16 != 0 &&
                                     bytes >= 8 << 20;
  const bool is_awkward =
      group.width < (group.is_permuted ? kNarrowInGpu : 4) || has_many_narrow_words;
  return is_awkward && item_bytes >= 2048 && bytes >= 128 << 10 ? Mechanism::tiles
                                                                : Mechanism::kernel;
}

/// The engines fill the link with such rows too, and leave the multiprocessors to other work.
constexpr bool is_wide_tile(const Group& group) {
  return is_over_link(group.route) && group.is_pitched && group.width >= 4096 &&
         group.width * group.runs >= 1 << 20;
}

/// A call into CUDA costs 2 to 5 µs and a launch a little more, so the engines get copies that are
/// few or long, and the kernels the rest.
constexpr Mechanism choose(const Group& group) {
  constexpr std::uint64_t kDriverStagesBytes = 64 << 10;
  const bool over_link = is_over_link(group.route);
  // Each pageable download blocks for a round trip, and each copy within a GPU is a launch.
  const bool calls_are_cheap = group.route == Route::upload || (over_link && !group.pageable);
  // The engines are much slower than a kernel on memory that the CPU's caches hold.
  const bool is_one_call = (group.runs == 1 || is_wide_tile(group)) && !group.is_indexed;
  const bool is_among_few =
      is_one_call && !group.is_streamed && group.company <= (calls_are_cheap ? kFewCopies : 1);
  if (group.pageable) {
    const bool is_small = group.width * group.runs * group.company <= kDriverStagesBytes;
    return over_link && is_among_few && is_small ? Mechanism::engine : Mechanism::ring;
  }
  if (group.straddles || group.route == Route::host) {  // An engine would block between hosts.
    return group.kernel_allowed ? choose_kernel(group) : Mechanism::ring;
  }
  const bool is_long =
      group.width >= long_copy_bytes(group.route) && !group.has_gpu_list && !group.is_streamed;
  return !group.kernel_allowed || is_among_few || is_long ? Mechanism::engine
                                                          : choose_kernel(group);
}

}  // namespace copyplan::cuda

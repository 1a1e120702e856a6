#pragma once

// The claim kernel. It finds the positions of a list whose destination a later position has too.

#include "cuda/kernels/job.hpp"

namespace copyplan::cuda {

/// A claim is a destination with a position in its low bits, so the later of two is the greater.
inline constexpr unsigned kPositionBits = 20;
inline constexpr std::uint64_t kMostClaimedItems = (std::uint64_t{1} << (64 - kPositionBits)) - 1;

/// Each meeting of two claims to one destination marks the earlier as lost. Only the last survives,
/// in whatever order the threads come.
COPYPLAN_KERNEL_CODE void claim(const Job& job, std::uint32_t position) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const auto& selection = job.part<Selection>(job.selection_at);
  if (position >= selection.positions.divisor) return;
  // A list on the host has been checked, and reading it would be slow.
  const RawIndex source =
      selection.from.is_checked ? RawIndex{} : load_index(job, selection.from, position);
  const std::uint64_t target = item_of(selection.to, load_index(job, selection.to, position));
  if (target >= selection.to.items || item_of(selection.from, source) >= selection.from.items)
    return;

  const std::uint64_t key = target + 1;  // Zero is an empty slot.
  const std::uint64_t own = key << kPositionBits | position;
  const std::uint64_t mask = (std::uint64_t{1} << selection.claim_bits) - 1;
  for (std::uint64_t slot = key * kGoldenRatio >> (64 - selection.claim_bits);; ++slot) {
    const Address address = selection.claims + sizeof(own) * (slot & mask);
    const std::uint64_t found = store_if_zero(address, own);
    if (found == 0) return;
    if (found >> kPositionBits != key) continue;
    const std::uint64_t rival = store_if_greater(address, own);
    const std::uint64_t loser = (rival < own ? rival : own) % (1U << kPositionBits);
    return store<std::uint8_t>(selection.lost + loser, 1);
  }
}

}  // namespace copyplan::cuda

#pragma once

#include <functional>

#include "common/fail.hpp"
#include "kit/rig.hpp"

// What the cases of the conformance suite share.

namespace copyplan::testing {

inline constexpr std::uint64_t kArea = 1 << 20;

/// One link under test, with the way in which its host ends are pinned.
struct Ends {
  Memory from;
  Memory to;
  Rig::Pinning pinning = Rig::Pinning::allocated;

  Storage source(Rig& rig, std::uint64_t bytes = kArea) const {
    return rig.add(from, bytes, pinning);
  }
  Storage target(Rig& rig, std::uint64_t bytes = kArea) const {
    return rig.add(to, bytes, pinning);
  }
  /// The GPU's memory, if there is one.
  [[nodiscard]] Memory busier() const { return to.is_gpu ? to : from; }
  Stream stream(Rig& rig) const { return rig.add_stream(busier()); }
};

inline void require(bool holds, const char* complaint) {
  if (!holds) throw std::runtime_error(complaint);
}

inline void require_refusal(ErrorCode code, const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    if (error.code == code) return;
    throw;
  }
  throw std::runtime_error(detail::text("a call was not refused with ", to_string(code)));
}

void copies_views(Rig& rig, const Ends& ends);
void fills_views(Rig& rig, const Ends& ends);
void moves_indexed_items(Rig& rig, const Ends& ends);
void reports_indices_out_of_range(Rig& rig, const Ends& ends);

}  // namespace copyplan::testing

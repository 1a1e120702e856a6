#pragma once

#include "common/fail.hpp"
#include "copyplan/backends/transfer.hpp"

namespace copyplan::detail {

/// Arithmetic on a caller's offsets, which stops at the largest value and so stays out of bounds.
inline std::uint64_t saturated_sum(std::uint64_t a, std::uint64_t b) { return a + std::min(b, ~a); }
inline std::uint64_t saturated_product(std::uint64_t a, std::uint64_t b) {
  std::uint64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? ~std::uint64_t{0} : product;
}

inline bool is_empty(const Extent& extent) {
  return extent.width == 0 || extent.rows == 0 || extent.planes == 0;
}

/// Bytes from the first of a strided region that is not empty to just past its last.
inline std::uint64_t reach(const Extent& extent, Pitch pitch) {
  return saturated_sum(saturated_sum(extent.width, saturated_product(extent.rows - 1, pitch.row)),
                       saturated_product(extent.planes - 1, pitch.plane));
}

inline void check_inside(const Source& storage, std::uint64_t end, const char* role) {
  if (storage.data == nullptr) invalid("the ", role, " in ", storage.memory, " is a null pointer");
  if (end > storage.bytes || storage.bytes >= kByteLimit) {
    invalid("a transfer reaches byte ", end, " of its ", role, " in ", storage.memory,
            ", which has ", storage.bytes, " bytes");
  }
}

/// Requires a strided region to lie in its storage, with its rows and planes apart.
inline void check_region(const Source& storage, std::uint64_t offset, const Extent& extent,
                         Pitch pitch, const char* role) {
  if (extent.rows > 1 && pitch.row < extent.width) {
    invalid("the ", role, "'s row pitch of ", pitch.row, " bytes is less than the width, ",
            extent.width);
  }
  const std::uint64_t plane = reach({extent.width, extent.rows}, pitch);
  if (extent.planes > 1 && pitch.plane < plane) {
    invalid("the ", role, "'s plane pitch of ", pitch.plane, " bytes is less than a plane, ",
            plane);
  }
  check_inside(storage, saturated_sum(offset, reach(extent, pitch)), role);
}

}  // namespace copyplan::detail

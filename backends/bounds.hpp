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

inline void check_inside(const Source& storage, std::uint64_t end, const char* role) {
  if (storage.data == nullptr) invalid("the ", role, " in ", storage.memory, " is a null pointer");
  if (end > storage.bytes || storage.bytes >= kByteLimit) {
    invalid("a transfer reaches byte ", end, " of its ", role, " in ", storage.memory,
            ", which has ", storage.bytes, " bytes");
  }
}

}  // namespace copyplan::detail

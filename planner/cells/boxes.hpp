#pragma once

#include <bit>

#include "copyplan/planner/range.hpp"

namespace copyplan::detail {

/// How many elements two boxes of one rank share.
inline Index shared_size(const Box& a, const Box& b) {
  Index size = 1;
  for (std::size_t axis = 0; size != 0 && a.has(axis); ++axis) {
    size *= intersection(a[axis], b[axis]).size();
  }
  return size;
}

/// A hash that is the same on every machine. Its high bits are the best.
inline std::uint64_t digest_of(const Box& box) {
  constexpr std::uint64_t kScatter = 0x9e3779b97f4a7c15;
  std::uint64_t digest = 0;
  for (std::size_t axis = 0; box.has(axis); ++axis) {
    digest = (std::rotl(digest, 32) + box[axis].begin) * kScatter;
    digest = (std::rotl(digest, 32) + box[axis].end) * kScatter;
  }
  return digest;
}

}  // namespace copyplan::detail

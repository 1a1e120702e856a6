#pragma once

#include "cuda/job_writer.hpp"

namespace copyplan::cuda {

/// How the permute kernel takes a shape of narrow runs.
class Tiling {
 public:
  /// The shape faces its destination. The first runs of all its items, in all its tensors, begin
  /// at multiples of `alignment`. There is no result if a tile would span 2 GiB or more.
  static std::optional<Tiling> of(const Strided& shape, std::uint64_t alignment);

  /// A job for one item, which borrows this object.
  [[nodiscard]] JobParts job(Ends ends) const;

  std::uint8_t element_bytes = 0;
  bool is_packed = false;

 private:
  bool lay_out(const Strided& shape);

  Tile tile_{};
  Strided outer_;  // The axes that tiles take one step of.
};

}  // namespace copyplan::cuda

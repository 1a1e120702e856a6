#pragma once

#include <vector>

#include "solver/cost.hpp"

namespace copyplan::detail {

/// How a box is cut into the fewest equal tiles of at most so many elements. Of equally few, it
/// takes those with the longest rows.
class Tiling {
 public:
  Tiling(const Box& box, Index max_elements);

  [[nodiscard]] Index count() const { return count_; }
  void cut(const Move& move, std::vector<Move>& out) const;

 private:
  std::array<Index, kMaxRank> tile_{};
  Index count_ = 1;
};

}  // namespace copyplan::detail

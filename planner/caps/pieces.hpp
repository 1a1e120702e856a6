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
  using Sides = std::array<Index, kMaxRank>;
  void search(std::size_t axis, Index room, Index count, Sides& tile);

  Sides sides_{};
  Sides tile_{};
  Index count_ = 1;
  Index fewest_possible_ = 1;
  std::size_t tries_left_ = 1U << 20;  // Many long axes have too many tilings to try them all.
};

}  // namespace copyplan::detail

#include "caps/pieces.hpp"

#include <algorithm>

#include "copyplan/planner/schedule.hpp"

namespace copyplan::detail {
namespace {

Index divide_up(Index a, Index b) { return (a - 1) / b + 1; }

}  // namespace

Tiling::Tiling(const Box& box, Index max_elements) {
  const std::array<Index, kMaxRank> sides{box[0].size(), box[1].size(), box[2].size()};
  tile_ = sides;
  if (box.size() <= max_elements) return;

  count_ = kNoCap;
  const auto consider = [&](Index fastest, Index middle) {
    const Index slowest = std::min(sides[0], max_elements / (fastest * middle));
    const Index count =
        divide_up(sides[0], slowest) * divide_up(sides[1], middle) * divide_up(sides[2], fastest);
    if (count < count_) count_ = count, tile_ = {slowest, middle, fastest};
  };
  // The next shorter side worth trying is the shortest that needs one tile more.
  const auto shorter = [](Index side, Index tile) {
    const Index shortest = divide_up(side, divide_up(side, tile));
    return shortest < tile ? shortest : tile == 1 ? 0 : divide_up(side, divide_up(side, tile - 1));
  };
  const Index floor = divide_up(box.size(), max_elements);
  for (Index fastest = std::min(sides[2], max_elements); fastest > 0;
       fastest = shorter(sides[2], fastest)) {
    const Index columns = divide_up(sides[2], fastest);
    if (columns >= count_) return;
    for (Index middle = std::min(sides[1], max_elements / fastest);
         middle > 0 && columns * divide_up(sides[1], middle) < count_;
         middle = shorter(sides[1], middle)) {
      consider(fastest, middle);
      if (count_ == floor || floor > kMaxCopies) return;
    }
  }
}

void Tiling::cut(const Move& move, std::vector<Move>& out) const {
  const auto along = [&](std::size_t axis, auto each) {
    const Range whole = move.box[axis];
    for (Index at = whole.begin; at < whole.end; at += tile_[axis]) {
      each(Range{at, std::min(at + tile_[axis], whole.end)});
    }
  };
  along(0, [&](Range a) {
    along(1, [&](Range b) {
      along(2, [&](Range c) { out.push_back({{a, b, c}, move.from, move.to}); });
    });
  });
}

}  // namespace copyplan::detail

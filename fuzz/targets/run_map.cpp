// Every way of changing a run map, against a plain array.

#include "state/run_map.hpp"

#include <vector>

#include "copyplan/planner/layout.hpp"
#include "state/disjoint.hpp"
#include "target.hpp"

namespace copyplan::fuzz {

void run(std::span<const std::uint8_t> input) {
  testing::Random random(input);
  const Shape shape = random.pick({Shape({4000}, 1), Shape({60, 110}, 1), Shape({60, 2, 60}, 1)});
  const Layout dense(shape);
  const auto for_each_element = [&](const Box& box, const auto& see) {
    const auto [extent, pitch, unused] = strided(box, dense, dense).pitched().value();
    for (Index i = 0; i < extent.bytes(); ++i) {
      const Index row = i / extent.width;
      see(dense.offset(box) + row / extent.rows * pitch.plane + row % extent.rows * pitch.row +
          i % extent.width);
    }
  };
  detail::RunMap map(shape.rank(), std::pmr::new_delete_resource());
  std::vector<std::uint64_t> model(shape.bytes());
  while (random.has_script()) {
    // A comb of boxes, so that a short input makes many runs.
    std::vector<Box> comb(1);
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
      comb[0][axis].begin = random.below(shape.whole()[axis].end);
      comb[0][axis].end =
          std::min(shape.whole()[axis].end, comb[0][axis].begin + (Index{1} << random.below(12)));
    }
    const std::size_t along = random.below(shape.rank());
    const Index step = comb[0][along].size() + random.below(3);
    for (Index left = random.pick({0U, 3U, 40U, 900U}); left > 0; --left) {
      Box next = comb.back();
      next[along] = {next[along].begin + step, next[along].end + step};
      if (covers(shape.whole(), next)) comb.push_back(next);
    }
    const std::uint64_t keep = random.below(4);
    const std::uint64_t add = random.below(4);
    const auto change = [&](std::uint64_t value) { return (value & keep) | add; };
    const std::uint64_t way = random.below(shape.rank() == 1 ? 4 : 3);
    for (const Box& box : comb) {
      for_each_element(box, [&](Index at) { model[at] = change(model[at]); });
      if (way == 0) map.update(box, keep, add);
      if (way == 1) map.transform(box, change);
      if (way == 2) map.cut(box);
    }
    if (way == 2) {
      for (const Box& box : comb)
        map.edit(box, [&](std::uint64_t& value) { value = change(value); });
      for (const Box& box : comb) map.tidy(box);
    }
    if (way == 3) map.rebuild(detail::first_axes(comb, std::pmr::new_delete_resource()), keep, add);
  }
  Index seen = 0;
  map.visit(shape.whole(), [&](const Box& cell, std::uint64_t value) {
    seen += cell.size();
    for_each_element(cell, [&](Index at) { require(model[at] == value, "a value is wrong"); });
  });
  require(seen == model.size(), "the cells do not cover the array once");
}

}  // namespace copyplan::fuzz

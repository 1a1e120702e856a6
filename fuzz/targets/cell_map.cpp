// Every way of changing a cell map, and the normal form of each list, against a plain array.

#include "cells/cell_map.hpp"

#include <vector>

#include "cells/box_list.hpp"
#include "copyplan/planner/region.hpp"
#include "kit/elements.hpp"
#include "target.hpp"

namespace copyplan::fuzz {
namespace {

// Boxes at even steps along one axis, so that a short input makes many cells.
void add_comb(testing::Random& random, const Box& whole, detail::BoxList& out) {
  Box box = whole;
  for (std::size_t axis = 0; whole.has(axis); ++axis) {
    if (random.percent(25)) continue;
    box[axis].begin = random.below(whole[axis].end);
    box[axis].end = std::min(whole[axis].end, box[axis].begin + (Index{1} << random.below(12)));
  }
  const std::size_t along = random.below(whole.rank());
  const Index step = box[along].size() + random.below(3);
  for (Index left = random.pick({1U, 4U, 40U, 900U}); left > 0 && covers(whole, box); --left) {
    out.push_back(box);
    box[along] = {box[along].begin + step, box[along].end + step};
  }
}

void check_region(const Shape& shape, BoxSpan boxes) {
  std::vector<bool> is_listed(shape.whole().size());
  for (const Box& box : boxes) {
    testing::for_each_element(shape, box, [&](Index at) { is_listed[at] = true; });
  }
  for (const Box& box : Region(boxes)) {
    testing::for_each_element(shape, box, [&](Index at) {
      require(is_listed[at], "a region has an element twice, or one that its list lacks");
      is_listed[at] = false;
    });
  }
  require(std::ranges::count(is_listed, true) == 0, "a region lacks an element of its list");
}

}  // namespace

void run(std::span<const std::uint8_t> input) {
  testing::Random random(input);
  const Shape shape = random.pick({Shape({4000}, 1), Shape({60, 110}, 1), Shape({60, 2, 60}, 1),
                                   Shape({5, 3, 2, 4, 2, 3, 2, 5}, 1)});
  detail::CellMap map(shape.whole(), std::pmr::new_delete_resource());
  std::vector<std::uint64_t> model(shape.bytes());
  while (random.has_script()) {
    std::vector<detail::BoxList> lists(random.between(1, 2), detail::BoxList(shape.rank()));
    std::vector<detail::CellMap::Change> changes;
    for (detail::BoxList& list : lists) {
      for (Index left = random.between(1, 2); left > 0; --left)
        add_comb(random, shape.whole(), list);
      const detail::Edit edit{random.below(4), random.below(4)};
      changes.push_back({list.span(), edit});
      for (const Box& box : list.span()) {
        testing::for_each_element(shape, box, [&](Index at) { model[at] = edit(model[at]); });
      }
    }
    check_region(shape, lists.front().span());
    if (random.percent(50)) {
      map.update(changes);
      continue;
    }
    for (const auto& [boxes, edit] : changes) {
      for (const Box& box : boxes) map.update(box, edit);
    }
  }
  Index seen = 0;
  map.visit(shape.whole(), [&](const Box& cell, std::uint64_t value) {
    seen += cell.size();
    testing::for_each_element(shape, cell,
                              [&](Index at) { require(model[at] == value, "a value is wrong"); });
  });
  require(seen == model.size(), "the cells do not cover the array once");
}

}  // namespace copyplan::fuzz

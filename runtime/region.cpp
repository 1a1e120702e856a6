#include "region.hpp"

#include <algorithm>

namespace copyplan::detail {
namespace {

Range first_axis(const Box& box) { return box[0]; }

// Whether a box meets any of a list that begins no earlier.
bool meets_later(const Box& box, auto list) {
  for (const Box other : list) {
    if (other[0].begin >= box[0].end) break;
    if (overlaps(box, other)) return true;
  }
  return false;
}

// A sweep along the first axis.
bool any_overlap(auto a, auto b) {
  while (!a.empty() && !b.empty()) {
    if (first_axis(a.front()).begin <= first_axis(b.front()).begin) {
      if (meets_later(a.front(), b)) return true;
      a = a.subspan(1);
    } else {
      if (meets_later(b.front(), a)) return true;
      b = b.subspan(1);
    }
  }
  return false;
}

}  // namespace

Region::Region(std::vector<Box> boxes) {
  if (!boxes.empty()) bounds_ = boxes.front();
  if (boxes.size() <= 1) return;
  for (const Box& box : boxes) bounds_ = hull(bounds_, box);
  const auto begin = [](const Box& box) { return box[0].begin; };
  if (!std::ranges::is_sorted(boxes, {}, begin)) std::ranges::sort(boxes, {}, begin);
  const auto owner = std::make_shared<const std::vector<Box>>(std::move(boxes));
  parts_ = {owner, owner->data()};
  count_ = owner->size();
}

Region::Region(std::span<const Range> line, std::shared_ptr<const void> owner)
    : count_(line.size()), is_line_(true) {
  if (!line.empty()) bounds_ = hull(line.front(), line.back());
  if (line.size() > 1) parts_ = {std::move(owner), line.data()};
}

template <class See>
auto Region::with_parts(See see) const {
  if (!parts_) return see(std::span(&bounds_, count()));
  if (is_line_) return see(std::span(static_cast<const Range*>(parts_.get()), count_));
  return see(std::span(static_cast<const Box*>(parts_.get()), count_));
}

Ranges Region::ranges() const {
  return with_parts([](auto parts) { return Ranges(parts); });
}

bool Region::parts_overlap(const Region& other) const {
  return with_parts([&](auto own) {
    return other.with_parts([&](auto others) { return any_overlap(own, others); });
  });
}

}  // namespace copyplan::detail

#include "verifier/boxes.hpp"

#include <algorithm>
#include <numeric>

namespace copyplan::detail::verifier {
namespace {

bool meet(const Range* a, const Range* b, std::size_t rank) {
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (a[axis].end <= b[axis].begin || b[axis].end <= a[axis].begin) return false;
  }
  return true;
}

// Halves space until each cell is plainly of the wanted kind or not. All lists go down together, so
// a list of rows and a list of columns never meet pair by pair.
class Search {
 public:
  using List = std::span<const Range*>;  // Of boxes. The search reorders it.

  explicit Search(std::size_t rank) : rank_(rank) {}

  // The last list is the one that the elements must be outside of.
  std::optional<Box> in(Box cell, std::vector<List> lists) {
    if (lists.size() > 1) {
      if (!narrow(lists.front(), cell)) return std::nullopt;
      cell = intersection(cell, bounds_of(lists.front()));
    }
    if (narrow(lists.back(), cell) && fills(lists.back(), cell)) return std::nullopt;
    for (std::size_t i = lists.size() - 1; i-- > 0;) {
      if (!narrow(lists[i], cell)) return std::nullopt;
      if (fills(lists[i], cell)) lists.erase(lists.begin() + static_cast<std::ptrdiff_t>(i));
    }
    if (lists.back().empty() && lists.size() <= 2) {
      return lists.size() == 1 ? cell : intersection(cell, Box(std::span(lists[0][0], rank_)));
    }

    const auto [axis, at] = choose_cut(lists, cell);
    Box lower = cell;
    lower[axis].end = at;
    if (const std::optional<Box> found = in(lower, lists)) return found;
    cell[axis].begin = at;
    return in(cell, std::move(lists));
  }

 private:
  struct Cut {
    std::size_t axis = 0;
    Index at = 0;
  };

  // Keeps the boxes that overlap the cell, and says whether there are any.
  bool narrow(List& list, const Box& cell) const {
    const auto end = std::partition(list.begin(), list.end(),
                                    [&](const Range* box) { return meet(box, &cell[0], rank_); });
    list = {list.begin(), end};
    return !list.empty();
  }

  [[nodiscard]] Box bounds_of(List list) const {
    Box bounds(std::span(list.front(), rank_));
    for (const Range* box : list) {
      for (std::size_t axis = 0; axis < rank_; ++axis) bounds[axis] = hull(bounds[axis], box[axis]);
    }
    return bounds;
  }

  // Whether one box fills the cell, or slabs that lie side by side along one axis do. Boxes that
  // fill it in another way are found out by cutting it.
  bool fills(List list, const Box& cell) {
    for (std::vector<Range>& slabs : slabs_) slabs.clear();
    for (const Range* box : list) {
      std::size_t short_axes = 0;
      std::size_t across = 0;
      for (std::size_t axis = 0; axis < rank_ && short_axes < 2; ++axis) {
        if (covers(box[axis], cell[axis])) continue;
        ++short_axes;
        across = axis;
      }
      if (short_axes == 0) return true;
      if (short_axes == 1) slabs_[across].push_back(intersection(box[across], cell[across]));
    }
    for (std::size_t axis = 0; axis < rank_; ++axis) {
      if (leave_no_gap(slabs_[axis], cell[axis])) return true;
    }
    return false;
  }

  static bool leave_no_gap(std::vector<Range>& ranges, Range whole) {
    Index lacking = whole.size();
    for (const Range range : ranges) lacking -= std::min(lacking, range.size());
    if (lacking > 0) return false;
    std::ranges::sort(ranges, {}, &Range::begin);
    Index reached = whole.begin;
    for (const Range range : ranges) {
      if (range.begin <= reached) reached = std::max(reached, range.end);
    }
    return reached == whole.end;
  }

  // The median edge of a sample, along the axis where that parts the sample best. No box fills the
  // cell, so each has an edge inside it.
  Cut choose_cut(std::span<const List> lists, const Box& cell) {
    constexpr std::size_t kSample = 24;
    std::size_t count = 0;
    for (const List list : lists) count += list.size();
    sample_.clear();
    for (const List list : lists) {
      for (std::size_t i = 0; i < list.size(); i += count / kSample + 1) sample_.push_back(list[i]);
    }

    Cut best;
    std::size_t least_work = SIZE_MAX;
    for (std::size_t axis = 0; axis < rank_; ++axis) {
      const std::optional<Index> at = median_edge(axis, cell[axis]);
      if (!at) continue;
      std::size_t below = 0;
      std::size_t above = 0;
      for (const Range* box : sample_) {
        below += box[axis].begin < *at ? 1 : 0;
        above += box[axis].end > *at ? 1 : 0;
      }
      const std::size_t work = below * below + above * above;
      if (work < least_work) best = {axis, *at};
      least_work = std::min(least_work, work);
    }
    return best;
  }

  std::optional<Index> median_edge(std::size_t axis, Range within) {
    edges_.clear();
    for (const Range* box : sample_) {
      if (box[axis].begin > within.begin) edges_.push_back(box[axis].begin);
      if (box[axis].end < within.end) edges_.push_back(box[axis].end);
    }
    if (edges_.empty()) return std::nullopt;
    const auto middle = edges_.begin() + std::ssize(edges_) / 2;
    std::ranges::nth_element(edges_, middle);
    return *middle;
  }

  std::size_t rank_;
  std::array<std::vector<Range>, kMaxRank> slabs_;
  std::vector<const Range*> sample_;
  std::vector<Index> edges_;
};

void append(std::vector<const Range*>& list, BoxSpan boxes) {
  for (std::size_t i = 0; i < boxes.size(); ++i) list.push_back(boxes.axes(i));
}

}  // namespace

std::optional<Box> find_elements(const std::vector<BoxSpan>& inside,
                                 const std::vector<BoxSpan>& outside) {
  if (std::ranges::any_of(inside, &BoxSpan::empty)) return std::nullopt;
  std::vector<std::vector<const Range*>> lists;
  for (const BoxSpan boxes : inside) append(lists.emplace_back(), boxes);
  lists.emplace_back();
  for (const BoxSpan boxes : outside) append(lists.back(), boxes);
  return Search(inside.front().rank()).in(inside.front().bounds(), {lists.begin(), lists.end()});
}

BoxIndex::BoxIndex(BoxSpan boxes) : boxes_(boxes), order_(boxes.size()) {
  std::iota(order_.begin(), order_.end(), std::size_t{0});
  if (!boxes.empty()) build({0, 0, boxes.size()});
}

void BoxIndex::build(Node node) {
  const std::size_t rank = boxes_.rank();
  const std::span members = std::span(order_).subspan(node.begin, node.end - node.begin);
  bounds_.resize(std::max(bounds_.size(), (node.number + 1) * rank));

  // The halves overlap least along the axis where the members are thinnest beside their bounds.
  std::size_t thinnest = 0;
  double least_share = 0;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    Range around = boxes_.axes(members.front())[axis];
    double sizes = 0;
    for (const std::size_t member : members) {
      around = hull(around, boxes_.axes(member)[axis]);
      sizes += static_cast<double>(boxes_.axes(member)[axis].size());
    }
    bounds_[node.number * rank + axis] = around;
    const double share = sizes / static_cast<double>(around.size());
    if (axis == 0 || share < least_share) {
      thinnest = axis;
      least_share = share;
    }
  }
  if (node.is_leaf()) return;

  const auto twice_centre = [&](std::size_t member) {
    const Range range = boxes_.axes(member)[thinnest];
    return range.begin + range.end;
  };
  std::ranges::nth_element(members, members.begin() + std::ssize(members) / 2, {}, twice_centre);
  build(node.lower());
  build(node.upper());
}

bool BoxIndex::search(Node node, const Box& box,
                      const std::function<bool(std::size_t)>& test) const {
  const std::size_t rank = boxes_.rank();
  if (!meet(&bounds_[node.number * rank], &box[0], rank)) return false;
  if (!node.is_leaf()) return search(node.lower(), box, test) || search(node.upper(), box, test);
  for (std::size_t i = node.begin; i < node.end; ++i) {
    if (meet(boxes_.axes(order_[i]), &box[0], rank) && test(order_[i])) return true;
  }
  return false;
}

bool BoxIndex::any_of(const Box& box, const std::function<bool(std::size_t)>& test) const {
  return !boxes_.empty() && search({0, 0, boxes_.size()}, box, test);
}

Boxes BoxIndex::near(const Box& box) const {
  Boxes found;
  any_of(box, [&](std::size_t member) {
    found.add(boxes_[member]);
    return false;
  });
  return found;
}

}  // namespace copyplan::detail::verifier

#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "copyplan/planner/box_span.hpp"

// The verifier's geometry. It works on plain lists of boxes, which may overlap, and shares nothing
// with the planner's regions and maps, so that a fault in one cannot hide a fault in the other.

namespace copyplan::detail::verifier {

/// Boxes of one rank, none of them empty.
class Boxes {
 public:
  void add(const Box& box) {
    rank_ = box.rank();
    axes_.insert(axes_.end(), &box[0], &box[0] + rank_);
  }
  [[nodiscard]] BoxSpan span() const { return {axes_.data(), axes_.size() / rank_, rank_}; }

 private:
  std::vector<Range> axes_;
  std::size_t rank_ = 1;
};

/// Finds a box of elements that are in every list of `inside`, which has at least one, and in no
/// list of `outside`. It is quickest if the first list of `inside` covers the least.
std::optional<Box> find_elements(const std::vector<BoxSpan>& inside,
                                 const std::vector<BoxSpan>& outside);

/// Finds the members of a list that overlap a box. It borrows the list.
class BoxIndex {
 public:
  explicit BoxIndex(BoxSpan boxes);

  /// Whether `test(place in the list)` is true of a member that overlaps the box.
  bool any_of(const Box& box, const std::function<bool(std::size_t)>& test) const;
  /// The members that overlap the box.
  [[nodiscard]] Boxes near(const Box& box) const;

 private:
  // A node has a stretch of `order_`. Node n's halves are the nodes 2n + 1 and 2n + 2.
  struct Node {
    std::size_t number;
    std::size_t begin;
    std::size_t end;

    [[nodiscard]] bool is_leaf() const { return end - begin <= 8; }
    [[nodiscard]] Node lower() const { return {2 * number + 1, begin, (begin + end) / 2}; }
    [[nodiscard]] Node upper() const { return {2 * number + 2, (begin + end) / 2, end}; }
  };

  void build(Node node);
  bool search(Node node, const Box& box, const std::function<bool(std::size_t)>& test) const;

  BoxSpan boxes_;
  std::vector<std::size_t> order_;
  std::vector<Range> bounds_;  // Of each node, packed.
};

}  // namespace copyplan::detail::verifier

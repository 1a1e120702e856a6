#include "cells/cut_tree.hpp"

#include <new>

#include "cells/mender.hpp"
#include "common/fail.hpp"
#include "copyplan/planner/region.hpp"

// Where `is_new` is true, the node was made by the edit in hand. Rolling back frees it with the
// subtree that it is in, so what happens to it needs no entry in the log.

namespace copyplan::detail {
namespace {

// The value that more than half of the pieces have or, if there is none, any value. This is Boyer
// and Moore's vote, which needs no memory.
class Vote {
 public:
  void add(std::uint64_t value) {
    if (lead_ == 0) leader_ = value;
    lead_ += value == leader_ ? 1 : -1;
  }
  [[nodiscard]] std::uint64_t leader() const { return leader_; }

 private:
  std::uint64_t leader_ = 0;
  std::int64_t lead_ = 0;
};

}  // namespace

// Many boxes on their way down the tree: all with one edit, or else disjoint and each with a value.
struct CutTree::Painting {
  [[nodiscard]] Edit edit_of(std::uint32_t box) const {
    return values.empty() ? edit : Edit::assign(values[box]);
  }

  Partition partition;
  Box cell;
  Edit edit;
  std::span<const Value> values;
};

CutTree::CutTree(const Box& whole, std::pmr::memory_resource* memory)
    : whole_(whole), rank_(whole.rank()), nodes_(memory), log_(memory) {}

void CutTree::clear() noexcept {
  nodes_ = std::pmr::vector<Node>(nodes_.get_allocator());
  free_ = kRoot;
  cuts_ = 0;
}

bool CutTree::cuts_only(NodeIndex index, std::size_t axis) const {
  const Node& node = nodes_[index];
  return node.is_leaf() ||
         (node.axis == axis && cuts_only(node.below, axis) && cuts_only(node.below + 1, axis));
}

// ---- Nodes

CutTree::NodeIndex CutTree::new_children(Value value) {
  NodeIndex first = free_;
  if (first != kRoot) {
    free_ = nodes_[first].below;
  } else if (nodes_.size() < 2 * kMaxCells) {
    first = static_cast<NodeIndex>(nodes_.size());
    if (nodes_.size() + 2 > nodes_.capacity()) nodes_.reserve(std::bit_ceil(nodes_.size() + 2));
    nodes_.resize(nodes_.size() + 2);
  } else {
    fail(ErrorCode::too_large, "the boxes cross so often that they cut the array into more than ",
         kMaxCells, " cells; use fewer or larger boxes");
  }
  nodes_[first] = Node::leaf(value);
  nodes_[first + 1] = Node::leaf(value);
  ++cuts_;
  return first;
}

void CutTree::free_children(const Node& node) noexcept {
  if (node.is_leaf()) return;
  const NodeIndex below = node.below;
  free_children(nodes_[below]);
  free_children(nodes_[below + 1]);
  nodes_[below].below = std::exchange(free_, below);
  --cuts_;
}

void CutTree::replace(NodeIndex index, Node node, bool is_new) {
  if (is_new) {
    free_children(nodes_[index]);
  } else {
    log_.push_back({index, nodes_[index]});
  }
  nodes_[index] = node;
}

// Makes a leaf two, with the same value.
void CutTree::split(NodeIndex index, Plane plane, bool is_new) {
  if (!is_new) log_.push_back({index, nodes_[index]});
  const NodeIndex below = new_children(nodes_[index].word);
  nodes_[index] = {plane.at, below, static_cast<std::uint16_t>(plane.axis), 1};
}

// Brings a node up to date with its children, and merges them if they are equal leaves.
inline void CutTree::refresh(NodeIndex index, bool is_new) {
  Node& node = nodes_[index];
  const Node& below = nodes_[node.below];
  const Node& above = nodes_[node.below + 1];
  const int height = std::max(below.height, above.height);
  if (height == 0 && below.word == above.word) return replace(index, below, is_new);
  node.height = static_cast<std::uint16_t>(height + 1);
}

void CutTree::refresh_all(NodeIndex index) noexcept {
  if (nodes_[index].is_leaf()) return;
  refresh_all(nodes_[index].below);
  refresh_all(nodes_[index].below + 1);
  refresh(index, true);
}

void CutTree::lay_out(NodeIndex index, std::size_t axis, std::span<const Run<Value>> runs) {
  nodes_[index] = Node::leaf(runs.front().value);
  if (runs.size() == 1) return;
  const std::size_t half = runs.size() / 2;
  split(index, {axis, runs[half - 1].end}, true);
  const NodeIndex below = nodes_[index].below;
  lay_out(below, axis, runs.first(half));
  lay_out(below + 1, axis, runs.subspan(half));
  refresh(index, true);
}

void CutTree::assign(std::size_t axis, std::span<const Run<Value>> runs) {
  clear();
  try {
    nodes_.reserve(64);
    nodes_.assign(2, Node::leaf(0));  // The root, and a node that keeps each pair on an even index.
    lay_out(kRoot, axis, runs);
  } catch (...) {
    clear();
    throw;
  }
  tidy_cells_ = cells();
  credit_ = 0;
}

void CutTree::copy_below(const CutTree& other, NodeIndex from, NodeIndex to) {
  if (other.nodes_[from].is_leaf()) return;
  const NodeIndex theirs = other.nodes_[from].below;
  const NodeIndex ours = new_children(0);
  nodes_[to].below = ours;
  for (const NodeIndex side : {0U, 1U}) {
    nodes_[ours + side] = other.nodes_[theirs + side];
    copy_below(other, theirs + side, ours + side);
  }
}

// ---- Edits

CutTree::Faces CutTree::faces_inside(const Range* box, const Box& cell) const {
  Faces faces = 0;
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    faces |= Faces{box[axis].begin > cell[axis].begin} << (2 * axis);
    faces |= Faces{box[axis].end < cell[axis].end} << (2 * axis + 1);
  }
  return faces;
}

// The axis, of those that have one of the faces, along which the box is the least part of the
// whole.
std::size_t CutTree::thinnest_axis(const Range* box, Faces faces) const {
  __extension__ using Product = unsigned __int128;
  auto best = static_cast<std::size_t>(std::countr_zero(faces)) / 2;
  for (std::size_t axis = best + 1; faces >> (2 * axis) != 0; ++axis) {
    if ((faces >> (2 * axis) & 3) != 0 && Product{box[axis].size()} * whole_[best].size() <
                                              Product{box[best].size()} * whole_[axis].size()) {
      best = axis;
    }
  }
  return best;
}

// Cuts a box out of a leaf. The first planes run through all of the leaf, so they are those of the
// box's largest faces: the boxes to come then cross fewer of them.
void CutTree::carve(NodeIndex index, const Range* box, Faces faces, Value value, bool is_new) {
  if (faces == 0) return replace(index, Node::leaf(value), is_new);
  const std::size_t axis = thinnest_axis(box, faces);
  const bool is_beginning = (faces >> (2 * axis) & 1) != 0;
  split(index, {axis, is_beginning ? box[axis].begin : box[axis].end}, is_new);
  const Faces done = (is_beginning ? 1U : 2U) << (2 * axis);
  carve(nodes_[index].below + is_beginning, box, faces & ~done, value, true);
  refresh(index, is_new);
}

void CutTree::edit_box(NodeIndex index, const Range* box, Faces faces, const Edit& edit,
                       bool is_new) {
  const Node node = nodes_[index];
  if (node.is_leaf()) {
    const Value value = edit(node.word);
    if (value != node.word) carve(index, box, faces, value, is_new);
    return;
  }
  if (faces == 0 && edit.is_constant()) return replace(index, Node::leaf(edit.add), is_new);
  const Range range = box[node.axis];
  const Index at = node.word;
  const Faces beginning = 1U << (2 * node.axis);
  if (range.begin < at) {
    edit_box(node.below, box, range.end >= at ? faces & ~(2 * beginning) : faces, edit, is_new);
  }
  if (range.end > at) {
    edit_box(node.below + 1, box, range.begin <= at ? faces & ~beginning : faces, edit, is_new);
  }
  refresh(index, is_new);
}

// Takes many boxes down the tree together. A leaf that several meet is cut with all of them in
// view.
void CutTree::paint(NodeIndex index, Painting& painting, Partition::Part part, bool is_new) {
  Partition& partition = painting.partition;
  const std::uint32_t* const only =
      part.size() == 1 ? partition.members(part).data() : partition.find_cover(part, painting.cell);
  if (only != nullptr) {
    const Range* const box = partition.box(*only);
    return edit_box(index, box, faces_inside(box, painting.cell), painting.edit_of(*only), is_new);
  }
  const bool was_leaf = nodes_[index].is_leaf();
  if (was_leaf) {
    const Value old = nodes_[index].word;
    if (painting.values.empty() && painting.edit(old) == old) return;
    split(index, partition.choose_plane(part, painting.cell), is_new);
  }
  const Node node = nodes_[index];
  partition.divide(part, painting.cell, {node.axis, node.word},
                   [&](bool is_above, Partition::Part side) {
                     paint(node.below + is_above, painting, side, is_new || was_leaf);
                   });
  refresh(index, is_new);
}

void CutTree::draft(BoxSpan boxes, Edit edit) {
  if (boxes.size() == 1) {
    edit_box(kRoot, boxes.axes(0), faces_inside(boxes.axes(0), whole_), edit, false);
  } else {
    const std::size_t before = cells();
    Painting painting{{boxes, nodes_.get_allocator().resource()}, whole_, edit, {}};
    paint(kRoot, painting, painting.partition.all(), false);
    // A long list that makes most of the tree has had its planes chosen as a rebuild would.
    if (boxes.size() > before) tidy_cells_ = cells();
  }
  credit_ += static_cast<std::int64_t>(boxes.size()) * nodes_[kRoot].height;
  keep_in_shape();
}

void CutTree::commit() noexcept {
  for (const Replaced& replaced : log_) free_children(replaced.old);
  log_.clear();
  constexpr std::size_t kFewNodes = 4096;
  if (log_.capacity() > kFewNodes) log_ = std::pmr::vector<Replaced>(log_.get_allocator());
  if (nodes_.size() < kFewNodes || nodes_.size() < 64 * cells()) return;
  try {  // Gives memory back.
    CutTree compact(whole_, nodes_.get_allocator().resource());
    compact.assign(*this, std::identity{});
    nodes_.swap(compact.nodes_);
    free_ = kRoot;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next commit tries again.
  }
}

void CutTree::roll_back() noexcept {
  for (; !log_.empty(); log_.pop_back()) replace(log_.back().index, log_.back().old, true);
  refresh_all(kRoot);
}

// ---- Shape

std::size_t CutTree::count_cells(NodeIndex index) const {
  const Node& node = nodes_[index];
  return node.is_leaf() ? 1 : count_cells(node.below) + count_cells(node.below + 1);
}

bool CutTree::is_too_tall(const Node& node, std::size_t cell_count) const {
  return node.height > 2 * (std::bit_width(cell_count) + rank_);
}

// Edits earn the credit that rebuilds spend, so however little a rebuild helps, rebuilds take no
// more than a fixed multiple of the time of the edits.
void CutTree::keep_in_shape() {
  constexpr std::size_t kFewCells = 4096;
  tidy_cells_ = std::min(tidy_cells_, cells());
  if (cells() > 2 * tidy_cells_ + kFewCells) [[unlikely]] {
    rebuild(kRoot, whole_);
    tidy_cells_ = cells();
  } else if (is_too_tall(nodes_[kRoot], cells()) && credit_ > 0) [[unlikely]] {
    shorten(kRoot, whole_);
  }
}

// Rebuilds the lowest node that is too tall, on the way to the deepest leaf. Returns the cells
// under this node or, once a node has been rebuilt, zero.
std::size_t CutTree::shorten(NodeIndex index, const Box& cell) {
  const Node node = nodes_[index];
  if (node.is_leaf()) return 1;
  const bool is_above = nodes_[node.below + 1].height > nodes_[node.below].height;
  Box side = cell;
  (is_above ? side[node.axis].begin : side[node.axis].end) = node.word;
  const std::size_t on_taller_side = shorten(node.below + is_above, side);
  if (on_taller_side == 0) {
    refresh(index, false);
    return 0;
  }
  const std::size_t cell_count = on_taller_side + count_cells(node.below + !is_above);
  if (!is_too_tall(node, cell_count)) return cell_count;
  credit_ -= static_cast<std::int64_t>(cell_count);
  rebuild(index, cell);
  return 0;
}

// The value that most leaves have is mostly what lies between the boxes, in shreds. It becomes the
// ground on which the other values are painted again, and so leaves no cuts of its own.
void CutTree::rebuild(NodeIndex index, const Box& cell) {
  constexpr std::size_t kMostRebuilt = kMaxCells / 8;  // Or the pieces would take gigabytes.
  if (count_cells(index) > kMostRebuilt) return;
  std::pmr::memory_resource* const memory = nodes_.get_allocator().resource();
  Box cursor = cell;
  Vote vote;
  const auto count = [&](const Box& /*leaf*/, Value value) { vote.add(value); };
  walk(index, cursor, count);

  Mender mender(memory);
  Pieces pieces(memory);
  const auto collect = [&](const Box& leaf, Value value) {
    if (value != vote.leader()) mender.add(pieces, leaf, value, false);
  };
  walk(index, cursor, collect);
  mender.mend(pieces);

  std::pmr::vector<Range> axes(memory);
  std::pmr::vector<Value> values(memory);
  for (const Piece& piece : pieces) {
    axes.insert(axes.end(), &piece.box[0], &piece.box[0] + rank_);
    values.push_back(piece.sources);
  }
  replace(index, Node::leaf(vote.leader()), false);
  if (values.empty()) return;
  Painting painting{{{axes.data(), values.size(), rank_}, memory}, cell, {}, values};
  paint(index, painting, painting.partition.all(), true);
}

}  // namespace copyplan::detail

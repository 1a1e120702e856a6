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

void CutTree::add_free_nodes() {
  if (nodes_.size() == 2 * kMaxCells) {
    fail(ErrorCode::too_large, "the boxes cross so often that they cut the array into more than ",
         kMaxCells, " cells; use fewer or larger boxes");
  }
  const auto first = static_cast<NodeIndex>(nodes_.size());
  if (first + 2 > nodes_.capacity()) nodes_.reserve(std::bit_ceil(first + 2));
  nodes_.push_back(Node::leaf(0));
  nodes_.push_back(Node::leaf(0));
  free_ = first;
}

inline CutTree::NodeIndex CutTree::new_children(Value value) {
  if (free_ == kRoot) [[unlikely]] {
    add_free_nodes();
  }
  const NodeIndex first = free_;
  free_ = nodes_[first].below;
  nodes_[first] = Node::leaf(value);
  nodes_[first + 1] = Node::leaf(value);
  ++cuts_;
  return first;
}

void CutTree::free_children(const Node& node) noexcept {
  const NodeIndex below = node.below;
  if (!nodes_[below].is_leaf()) free_children(nodes_[below]);
  if (!nodes_[below + 1].is_leaf()) free_children(nodes_[below + 1]);
  nodes_[below].below = std::exchange(free_, below);
  --cuts_;
}

inline void CutTree::replace(NodeIndex index, Node node, bool is_new) {
  if (!is_new) {
    log_.push_back({index, nodes_[index]});
  } else if (!nodes_[index].is_leaf()) {
    free_children(nodes_[index]);
  }
  nodes_[index] = node;
}

// Makes a leaf two, with the same value.
void CutTree::split(NodeIndex index, Plane plane, bool is_new) {
  if (!is_new) log_.push_back({index, nodes_[index]});
  const NodeIndex below = new_children(nodes_[index].word);
  nodes_[index] = {plane.at, below, static_cast<std::uint16_t>(plane.axis), 1};
}

// Brings a node up to date with its children, and merges them if they are equal leaves. Returns
// whether the node has changed.
inline bool CutTree::refresh(NodeIndex index, bool is_new) {
  Node& node = nodes_[index];
  const Node& below = nodes_[node.below];
  const Node& above = nodes_[node.below + 1];
  const auto height = static_cast<std::uint16_t>(std::max(below.height, above.height) + 1);
  if (height == 1 && below.word == above.word) {
    replace(index, below, is_new);
    return true;
  }
  return std::exchange(node.height, height) != height;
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
  nodes_.reserve(64);
  nodes_.assign(2, Node::leaf(0));  // The root, and a node that keeps each pair on an even index.
  lay_out(kRoot, axis, runs);
  tidy_cells_ = cells();
  credit_ = 0;
}

void CutTree::assign(const ListCells& list) {
  const Run<Value> blank{whole_[0].end, 0};
  assign(0, {&blank, 1});
  build(kRoot, whole_, list, true);
  tidy_cells_ = cells();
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

// Edits one box.
class CutTree::Editor {
 public:
  Editor(CutTree& tree, const Range* box, Edit edit, bool is_new)
      : tree_(tree), box_(box), edit_(edit), is_new_(is_new) {}

  void run(NodeIndex index, const Box& cell) {
    Faces faces = 0;
    for (std::size_t axis = 0; axis < tree_.rank_; ++axis) {
      if (box_[axis].begin > cell[axis].begin) faces |= beginning(axis);
      if (box_[axis].end < cell[axis].end) faces |= end(axis);
    }
    enter(index, faces);
  }

 private:
  // The faces of the box that lie inside a node's cell, as two bits for each axis.
  using Faces = unsigned;
  static Faces beginning(std::size_t axis) { return 1U << (2 * axis); }
  static Faces end(std::size_t axis) { return 2U << (2 * axis); }

  // These three return whether the node has changed, so that its parent must be refreshed.
  [[gnu::always_inline]] bool enter(NodeIndex index, Faces faces) {
    const Node& node = tree_.nodes_[index];
    if (!node.is_leaf()) return descend(index, faces);
    const Value value = edit_(node.word);
    return value != node.word && carve(index, faces, value);
  }

  bool descend(NodeIndex index, Faces faces) {
    if (faces == 0 && edit_.is_constant()) return carve(index, 0, edit_.add);
    const auto [at, below, axis, height] = tree_.nodes_[index];
    const Range range = box_[axis];
    bool has_changed = false;
    if (range.begin < at) has_changed = enter(below, range.end >= at ? faces & ~end(axis) : faces);
    if (range.end > at) {
      has_changed |= enter(below + 1, range.begin <= at ? faces & ~beginning(axis) : faces);
    }
    return has_changed && tree_.refresh(index, is_new_);
  }

  // Cuts the box out of a leaf, with one plane for each face. The first planes run through all of
  // the leaf, so they are those of the largest faces: the boxes to come then cross fewer of them.
  bool carve(NodeIndex index, Faces faces, Value value) {
    const Value old = tree_.nodes_[index].word;
    tree_.replace(index, Node::leaf(value), is_new_);
    auto height = static_cast<std::uint16_t>(count_faces(faces));
    for (; faces != 0; --height) {
      const std::size_t axis = thinnest_axis(faces);
      const bool is_beginning = (faces & beginning(axis)) != 0;
      faces &= ~(is_beginning ? beginning(axis) : end(axis));
      const NodeIndex below = tree_.new_children(old);
      tree_.nodes_[index] = {is_beginning ? box_[axis].begin : box_[axis].end, below,
                             static_cast<std::uint16_t>(axis), height};
      index = below + is_beginning;
      tree_.nodes_[index].word = value;
    }
    return true;
  }

  // There are seldom more than three, and `std::popcount` is a call on the oldest processors.
  static unsigned count_faces(Faces faces) {
    unsigned count = 0;
    for (; faces != 0; faces &= faces - 1) ++count;
    return count;
  }

  // Of the axes that have one of the faces, that along which the box is the least part of the
  // whole.
  [[nodiscard]] std::size_t thinnest_axis(Faces faces) const {
    __extension__ using Product = unsigned __int128;
    const Box& whole = tree_.whole_;
    auto best = static_cast<std::size_t>(std::countr_zero(faces)) / 2;
    for (std::size_t axis = best + 1; faces >= beginning(axis); ++axis) {
      if ((faces & (beginning(axis) | end(axis))) == 0) continue;
      if (Product{box_[axis].size()} * whole[best].size() <
          Product{box_[best].size()} * whole[axis].size()) {
        best = axis;
      }
    }
    return best;
  }

  CutTree& tree_;
  const Range* box_;
  Edit edit_;
  bool is_new_;
};

// Takes many boxes down the tree together. A leaf that several meet is cut with all of them in
// view.
void CutTree::paint(NodeIndex index, Painting& painting, Partition::Part part, bool is_new) {
  Partition& partition = painting.partition;
  const std::uint32_t* const only =
      part.size() == 1 ? partition.members(part).data() : partition.find_cover(part, painting.cell);
  if (only != nullptr) {
    return Editor(*this, partition.box(*only), painting.edit_of(*only), is_new)
        .run(index, painting.cell);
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
    Editor(*this, boxes.axes(0), edit, false).run(kRoot, whole_);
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
  for (const Replaced& replaced : log_) {
    if (!replaced.old.is_leaf()) free_children(replaced.old);
  }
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

void CutTree::rebuild(NodeIndex index, const Box& cell) {
  constexpr std::size_t kMostRebuilt = kMaxCells / 8;  // Or the pieces would take gigabytes.
  if (count_cells(index) > kMostRebuilt) return;
  const auto list_leaves = [&](const SeeCell& see) {
    Box leaf = cell;
    walk(nodes_[index], leaf, see);
  };
  build(index, cell, std::cref(list_leaves), false);
}

// The value that most cells have is mostly what lies between the boxes, in shreds. It becomes the
// ground on which the other values are painted, and so leaves no cuts of its own.
void CutTree::build(NodeIndex index, const Box& cell, const ListCells& list, bool is_new) {
  std::pmr::memory_resource* const memory = nodes_.get_allocator().resource();
  Vote vote;
  const auto count = [&](const Box& /*box*/, Value value) { vote.add(value); };
  list(std::cref(count));

  Mender mender(memory);
  Pieces pieces(memory);
  const auto collect = [&](const Box& box, Value value) {
    if (value != vote.leader()) mender.add(pieces, box, value, false);
  };
  list(std::cref(collect));
  mender.mend(pieces);

  std::pmr::vector<Range> axes(memory);
  std::pmr::vector<Value> values(memory);
  for (const Piece& piece : pieces) {
    axes.insert(axes.end(), &piece.box[0], &piece.box[0] + rank_);
    values.push_back(piece.sources);
  }
  replace(index, Node::leaf(vote.leader()), is_new);
  if (values.empty()) return;
  Painting painting{{{axes.data(), values.size(), rank_}, memory}, cell, {}, values};
  paint(index, painting, painting.partition.all(), true);
}

}  // namespace copyplan::detail

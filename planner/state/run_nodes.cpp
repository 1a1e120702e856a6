#include "state/run_nodes.hpp"

#include <cstring>
#include <optional>
#include <span>

namespace copyplan::detail {
namespace {

using Value = RunMap::Value;
constexpr Index kAxisEnd = kByteLimit;

std::size_t run_bytes(const Node& node) {
  return node.is_flat() ? sizeof(Run<Value>) : sizeof(Run<Node>);
}

std::byte* place(const Node& node, std::size_t run) {
  return static_cast<std::byte*>(node.data) + run * run_bytes(node);
}

Index end_of(const Node& node) {
  const std::size_t last = node.size - 1U;
  return node.is_flat() ? node.runs<Value>()[last].end : node.runs<Node>()[last].end;
}

std::span<Run<Node>> children(const Node& node) {
  return {node.runs<Node>(), node.is_flat() ? 0 : std::size_t{node.size}};
}

void append(Node& to, const Node& from, std::size_t first, std::size_t count) {
  std::memcpy(place(to, to.size), place(from, first), count * run_bytes(to));
  to.size = static_cast<std::uint16_t>(to.size + count);
}

bool same(Value a, Value b) { return a == b; }
bool same(const Node& a, const Node& b) { return RunNodes::equal(a, b); }

const Node& leaf_at(const Node* node, Index at) {
  while (node->is_branch) node = &node->find<Node>(at)->value;
  return *node;
}

// Where two trees first differ, from `at` up to `end`. Their leaves need not line up.
template <class Held>
std::optional<Index> find_difference(const Node& a, const Node& b, Index at, Index end) {
  while (at < end) {
    const Node& leaf_a = leaf_at(&a, at);
    const Node& leaf_b = leaf_at(&b, at);
    const Index stop = std::min({end_of(leaf_a), end_of(leaf_b), end});
    for (auto *x = leaf_a.find<Held>(at), *y = leaf_b.find<Held>(at); at < stop;) {
      if (!same(x->value, y->value)) return at;
      at = std::min(x->end, y->end);
      x += x->end == at;
      y += y->end == at;
    }
  }
  return std::nullopt;
}

// Neighbouring slabs are compared after every change, and mostly still differ where they did.
template <class Held>
bool same_everywhere(const Node& a, const Node& b) {
  Index hint = 0;
  for (const Node* node = &b; node->is_branch;) {
    const Run<Node>* const part =
        node->runs<Node>() + std::min<int>(node->differing_part, node->size - 1);
    if (part != node->runs<Node>()) hint = part[-1].end;
    node = &part->value;
  }
  std::optional<Index> found = find_difference<Held>(a, b, hint, kAxisEnd);
  if (!found) found = find_difference<Held>(a, b, 0, hint);
  for (const Node* node = &b; found && node->is_branch;) {
    const Run<Node>* const part = node->find<Node>(*found);
    node->differing_part = static_cast<std::uint8_t>(part - node->runs<Node>());
    node = &part->value;
  }
  return !found;
}

}  // namespace

Node RunNodes::allocate(const Node& like, std::size_t runs) {
  constexpr std::size_t kStep = 8;
  Node node = like;
  node.size = 0;
  node.capacity = static_cast<std::uint16_t>((runs + 2 * kSpare + kStep - 1) / kStep * kStep);
  node.data = memory_->allocate(node.capacity * run_bytes(node), alignof(Run<Node>));
  return node;
}

void RunNodes::release(const Node& node) noexcept {
  memory_->deallocate(node.data, node.capacity * run_bytes(node), alignof(Run<Node>));
}

void RunNodes::destroy(const Node& node) noexcept {
  for (const Run<Node>& child : children(node)) destroy(child.value);
  release(node);
}

Node RunNodes::blank(std::size_t axes_below) {
  Node node = allocate({nullptr, 0, 0, static_cast<std::uint8_t>(axes_below), false, 0}, 1);
  try {
    if (axes_below == 0) {
      *node.runs<Value>() = {kAxisEnd, 0};
    } else {
      *node.runs<Node>() = {kAxisEnd, blank(axes_below - 1)};
    }
  } catch (...) {
    release(node);
    throw;
  }
  node.size = 1;
  return node;
}

Node RunNodes::clone(const Node& node) {
  Node copy = allocate(node, node.size);
  if (node.is_flat()) append(copy, node, 0, node.size);
  try {
    for (const Run<Node>& child : children(node)) {
      copy.runs<Node>()[copy.size] = {child.end, clone(child.value)};
      ++copy.size;
    }
  } catch (...) {
    destroy(copy);
    throw;
  }
  return copy;
}

bool RunNodes::equal_runs(const Node& a, const Node& b) {
  if (a.is_branch || b.is_branch) {
    return a.axes_below == 0 ? same_everywhere<Value>(a, b) : same_everywhere<Node>(a, b);
  }

  return std::ranges::equal(children(a), children(b), [](const Run<Node>& x, const Run<Node>& y) {
    return x.end == y.end && equal(x.value, y.value);
  });
}

void RunNodes::refit(Node& node, std::size_t runs) {
  Node moved = allocate(node, runs);
  append(moved, node, 0, node.size);
  release(node);
  node = moved;
}

void RunNodes::split(Node& branch, std::size_t part) {
  if (branch.size == branch.capacity) refit(branch, branch.size);
  Run<Node>* const run = branch.runs<Node>() + part;
  const std::size_t half = run->value.size / 2U;
  Node upper = allocate(run->value, run->value.size - half);
  append(upper, run->value, half, run->value.size - half);
  run->value.size = static_cast<std::uint16_t>(half);
  std::memmove(run + 1, run, (branch.size++ - part) * sizeof(Run<Node>));
  run[0].end = end_of(run[0].value);
  run[1].value = upper;
}

void RunNodes::fuse(Node& branch, std::size_t left, bool merge) {
  Run<Node>* const run = branch.runs<Node>() + left;
  Node& joined = run[0].value;
  const Node right = run[1].value;
  if (joined.capacity < joined.size + right.size) refit(joined, joined.size + right.size);
  const std::size_t last = joined.size - 1U;
  if (merge && joined.is_flat()) {
    if (joined.runs<Value>()[last].value == right.runs<Value>()->value) --joined.size;
  } else if (merge && !joined.is_branch) {
    const Node& inner = joined.runs<Node>()[last].value;
    if (equal(inner, right.runs<Node>()->value)) {
      destroy(inner);
      --joined.size;
    }
  }
  append(joined, right, 0, right.size);
  release(right);
  run[0].end = run[1].end;
  std::memmove(run + 1, run + 2, (--branch.size - left - 1) * sizeof(Run<Node>));
  // An only part had no neighbour to fuse with, until now.
  if (joined.is_branch) settle_parts(joined, last, last + 1, merge);
}

void RunNodes::settle_parts(Node& branch, std::size_t first, std::size_t last, bool merge) {
  // Parts are counted from the back, where splitting and fusing leave the count unchanged.
  const std::size_t behind = branch.size - 1U - last;
  for (std::size_t i = first; i + behind < branch.size;) {
    Node& part = branch.runs<Node>()[i].value;
    if (part.size > kMaxRuns) {
      split(branch, i);
    } else if (part.size < kMinRuns && branch.size > 1) {
      if (i + 1 == branch.size) --i;
      fuse(branch, i, merge);
      if (i + behind >= branch.size) return settle_parts(branch, i, i, merge);
    } else {
      if (!is_settled(part, 1)) refit(part, part.size);
      ++i;
    }
  }
}

void RunNodes::settle_root(Node& root) {
  while (root.size > kMaxRuns) {
    Node branch = allocate({nullptr, 0, 0, root.axes_below, true, 0}, 2);
    branch.runs<Node>()[branch.size++] = {kAxisEnd, root};
    root = branch;
    settle_parts(root, 0, 0, false);
  }
  while (root.is_branch && root.size == 1) {
    const Node only = root.runs<Node>()->value;
    release(root);
    root = only;
  }
  if (!is_settled(root, 1)) refit(root, root.size);
}

void RunNodes::settle_below(Node& node) {
  for (Run<Node>& child : children(node)) {
    node.is_branch ? settle_below(child.value) : settle_all(child.value);
  }
  if (node.is_branch) settle_parts(node, 0, node.size - 1U, false);
}

void RunNodes::settle_all(Node& root) {
  settle_below(root);
  settle_root(root);
}

}  // namespace copyplan::detail

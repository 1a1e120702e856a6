#include "cells/run_nodes.hpp"

#include <cstring>

namespace copyplan::detail {
namespace {

using Value = std::uint64_t;

std::size_t run_bytes(const Node& node) {
  return node.is_branch ? sizeof(Run<Node>) : sizeof(Run<Value>);
}

std::byte* place(const Node& node, std::size_t run) {
  return static_cast<std::byte*>(node.data) + run * run_bytes(node);
}

void append(Node& to, const Node& from, std::size_t first, std::size_t count) {
  std::memcpy(place(to, to.size), place(from, first), count * run_bytes(to));
  to.size = static_cast<std::uint16_t>(to.size + count);
}

}  // namespace

Node RunNodes::allocate(bool is_branch, std::size_t runs) {
  constexpr std::size_t kStep = 8;
  const auto capacity = static_cast<std::uint16_t>((runs + 2 * kSpare + kStep - 1) / kStep * kStep);
  Node node{nullptr, 0, capacity, is_branch, false};
  node.data = memory_->allocate(capacity * run_bytes(node), alignof(Run<Node>));
  return node;
}

void RunNodes::release(const Node& node) noexcept {
  memory_->deallocate(node.data, node.capacity * run_bytes(node), alignof(Run<Node>));
}

void RunNodes::destroy(const Node& node) noexcept {
  for (const Run<Node>& child : node.children()) destroy(child.value);
  release(node);
}

// Moves a node to storage that suits so many runs.
void RunNodes::refit(Node& node, std::size_t runs) {
  Node moved = allocate(node.is_branch, runs);
  append(moved, node, 0, node.size);
  release(node);
  node = moved;
}

void RunNodes::split(Node& branch, std::size_t child) {
  if (branch.size == branch.capacity) refit(branch, branch.size);
  Run<Node>* const run = branch.runs<Node>() + child;
  const std::size_t half = run->value.size / 2U;
  Node upper = allocate(run->value.is_branch, run->value.size - half);
  append(upper, run->value, half, run->value.size - half);
  run->value.size = static_cast<std::uint16_t>(half);
  std::memmove(run + 1, run, (branch.size - child) * sizeof(Run<Node>));
  ++branch.size;
  run[0].end = run[0].value.end();
  run[1].value = upper;
}

// Makes one child of `left` and the next.
void RunNodes::fuse(Node& branch, std::size_t left) {
  Run<Node>* const run = branch.runs<Node>() + left;
  Node& joined = run[0].value;
  const Node right = run[1].value;
  if (joined.capacity < joined.size + right.size) refit(joined, joined.size + right.size);
  const std::size_t last = joined.size - 1U;
  if (!joined.is_branch && joined.runs<Value>()[last].value == right.runs<Value>()->value) {
    --joined.size;
  }
  append(joined, right, 0, right.size);
  release(right);
  run[0].end = run[1].end;
  --branch.size;
  std::memmove(run + 1, run + 2, (branch.size - left - 1) * sizeof(Run<Node>));
  // An only child had no neighbour to fuse with, until now.
  if (joined.is_branch) settle_children(joined, last, last + 1);
}

void RunNodes::settle_children(Node& branch, std::size_t first, std::size_t last) {
  // The children after `last` are counted, because splitting and fusing leave that count alone.
  const std::size_t behind = branch.size - 1U - last;
  for (std::size_t i = first; i + behind < branch.size;) {
    Node& child = branch.runs<Node>()[i].value;
    if (child.size > kMaxRuns) {
      split(branch, i);
    } else if (child.size < kMinRuns && branch.size > 1) {
      if (i + 1 == branch.size) --i;
      fuse(branch, i);
      if (i + behind >= branch.size) return settle_children(branch, i, i);
    } else {
      if (!is_settled(child, 1)) refit(child, child.size);
      ++i;
    }
  }
}

void RunNodes::settle_root(Node& root) {
  while (root.size > kMaxRuns) {
    Node branch = allocate(true, 2);
    *branch.runs<Node>() = {root.end(), root};
    branch.size = 1;
    root = branch;
    settle_children(root, 0, 0);
  }
  while (root.is_branch && root.size == 1) {
    const Node only = root.runs<Node>()->value;
    release(root);
    root = only;
  }
  if (!is_settled(root, 1)) refit(root, root.size);
}

void RunNodes::settle_below(Node& node) {
  for (Run<Node>& child : node.children()) settle_below(child.value);
  if (node.is_branch) settle_children(node, 0, node.size - 1U);
}

void RunNodes::settle_all(Node& root) {
  settle_below(root);
  settle_root(root);
}

}  // namespace copyplan::detail

#pragma once

#include <vector>

#include "copyplan/planner/scenario.hpp"

namespace copyplan::testing {

/// An array that moves from one mesh of shards to another, on a cluster of nodes. A mesh gives the
/// number of shards along each axis, and each shard has a GPU of its own.
struct Resharding {
  std::vector<Index> shape{8192, 28672};
  Index element_bytes = 2;
  std::vector<Index> from{8, 1};
  std::vector<Index> to{1, 8};
  Index copies = 1;  ///< How many times the second mesh is there.
  Index gpus_per_node = 8;
  /// Whether the second mesh starts on the GPUs of the first, and not on the next free node.
  bool in_place = false;
};

/// One step, in which the second mesh reads its shards together. Links take 2,500 ns and 200 GB/s
/// within a node, and 5,000 ns and 25 GB/s between nodes.
Scenario generate(const Resharding& resharding);

}  // namespace copyplan::testing

// The topology of a communicator's ranks, and the measurement of its costs.

#include <array>
#include <chrono>

#include "session.hpp"

namespace copyplan {
namespace {

// The median time of an exchange in which rank 0 and `peer` swap some bytes, as rank 0 sees it.
double swap_ns(MpiBackend& mpi, mpi::Session& session, Memory memory, int peer, Index bytes) {
  const Layout layout(Shape({2 * bytes}, 1));
  std::array placements{MpiPlacement{0, layout}, MpiPlacement{peer, layout}};
  OwnedStorage storage;
  mpi::Failure failure;
  for (MpiPlacement& placement : placements) {
    if (placement.rank != mpi.rank()) continue;
    failure.attempt([&] { storage = OwnedStorage(session.local, memory, layout.bytes()); });
    placement.storage = storage;
  }
  session.agree({.subject = bytes}, failure);
  Schedule swap;
  swap.add({0, 1, Range{0, bytes}, 0, 0, bytes});
  swap.add({1, 0, Range{bytes, 2 * bytes}, bytes, bytes, bytes});
  MpiExchange exchange = mpi.prepare(swap, placements);

  std::array<std::chrono::nanoseconds, 15> times{};
  for (std::chrono::nanoseconds& time : times) {
    const auto start = std::chrono::steady_clock::now();
    exchange.run();
    time = std::chrono::steady_clock::now() - start;
  }
  std::ranges::sort(times);
  const std::int64_t median = mpi.rank() == 0 ? times[times.size() / 2].count() : INT64_MAX;
  return static_cast<double>(session.communicator.least(median));
}

}  // namespace

Topology mpi_topology(std::span<const int> nodes, const MpiCosts& costs) {
  std::map<int, std::vector<std::uint32_t>> ranks_by_node;
  for (std::uint32_t rank = 0; rank < nodes.size(); ++rank) {
    ranks_by_node[nodes[rank]].push_back(rank);
  }
  const auto empty_group = [](MpiCosts::Cost cost) {
    return MemoryGroup{{}, cost.latency_ns, cost.gb_per_s};
  };
  // Of two groups with the same members, the later one is the inner one.
  std::vector<MemoryGroup> groups{empty_group(costs.between_nodes)};
  for (const auto& [number, ranks] : ranks_by_node) {
    MemoryGroup gpus = empty_group(costs.between_gpus);
    MemoryGroup node = empty_group(costs.within_node);
    for (const std::uint32_t rank : ranks) gpus.memories.push_back(gpu(rank));
    node.memories = gpus.memories;
    for (const std::uint32_t rank : ranks) node.memories.push_back(host(rank));
    std::vector<Memory>& all = groups.front().memories;
    all.insert(all.end(), node.memories.begin(), node.memories.end());
    groups.push_back(std::move(node));
    groups.push_back(std::move(gpus));
  }
  return Topology::of_groups(std::move(groups));
}

MpiCosts MpiBackend::measure_costs(std::optional<Memory> gpu) {
  constexpr Index kSmallBytes = 8;
  constexpr Index kLargeBytes = 16 << 20;
  session_->settle();
  session_->agree({.subject = gpu ? 1U : 0U}, {});
  const auto measure = [&](MpiCosts::Cost& cost, Memory memory, bool is_near) {
    for (int peer = 1; peer < ranks(); ++peer) {
      if ((nodes()[static_cast<std::size_t>(peer)] == 0) != is_near) continue;
      cost.latency_ns = swap_ns(*this, *session_, memory, peer, kSmallBytes);
      cost.gb_per_s = kLargeBytes / swap_ns(*this, *session_, memory, peer, kLargeBytes);
      return;
    }
  };
  MpiCosts costs;
  measure(costs.within_node, session_->options.staging, true);
  measure(costs.between_nodes, session_->options.staging, false);
  if (gpu) measure(costs.between_gpus, *gpu, true);
  return costs;
}

}  // namespace copyplan

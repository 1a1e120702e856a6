#pragma once

#include "copyplan/planner.hpp"
#include "support/checks.hpp"

namespace copyplan {

/// Each GPU is linked with the host alone.
inline std::vector<Link> star(std::uint32_t gpus) {
  std::vector<Link> links;
  for (std::uint32_t i = 0; i < gpus; ++i) {
    links.push_back(Topology::default_link(host(), gpu(i)));
    links.push_back(Topology::default_link(gpu(i), host()));
  }
  return links;
}

/// Each GPU is linked with the next and the previous one, at 50 GB/s.
inline std::vector<Link> ring(std::uint32_t gpus) {
  std::vector<Link> links;
  for (std::uint32_t i = 0; i < gpus; ++i) {
    links.push_back({gpu(i), gpu((i + 1) % gpus), 2500, 50});
    links.push_back({gpu((i + 1) % gpus), gpu(i), 2500, 50});
  }
  return links;
}

/// Nodes of so many GPUs each, at 200 GB/s within a node and 25 between them.
inline Topology nodes(const std::vector<std::uint32_t>& sizes) {
  std::vector<MemoryGroup> groups;
  MemoryGroup all{{}, 5000, 25};
  for (const std::uint32_t size : sizes) {
    groups.push_back({{}, 2500, 200});
    for (std::uint32_t i = 0; i < size; ++i) {
      all.memories.push_back(gpu(static_cast<std::uint32_t>(all.memories.size())));
      groups.back().memories.push_back(all.memories.back());
    }
  }
  if (sizes.size() > 1) groups.push_back(all);
  return Topology::of_groups(groups);
}

/// Plans reads together, and checks that the schedule is safe.
inline Schedule together(const Directory& directory, const std::vector<Request>& reads,
                         const Options& options = {}) {
  Schedule schedule = Planner().plan_together(directory, reads, options);
  const std::optional<Violation> violation = verify(directory, reads, options, schedule);
  CHECK((violation ? violation->message : "") == "");
  return schedule;
}

}  // namespace copyplan

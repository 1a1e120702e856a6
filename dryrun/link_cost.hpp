#pragma once

#include "copyplan/planner/directory.hpp"

namespace copyplan::detail {

/// The link that a copy of a safe schedule follows.
inline Link link_of(const Directory& directory, ReplicaId from, ReplicaId to) {
  return directory.topology().link(directory.memory(from), directory.memory(to)).value();
}

inline double cost_over(const Link& link, std::uint64_t bytes) {
  return link.latency_ns + static_cast<double>(bytes) / link.gb_per_s;
}

inline double cost_of(const Directory& directory, const Copy& copy) {
  return cost_over(link_of(directory, copy.from, copy.to), copy.bytes);
}

}  // namespace copyplan::detail

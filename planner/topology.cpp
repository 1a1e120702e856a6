#include "copyplan/planner/topology.hpp"

#include <algorithm>
#include <charconv>
#include <memory>
#include <numeric>
#include <utility>

#include "common/fail.hpp"

namespace copyplan {
namespace {

// These bounds keep the solver's integer costs precise and within 128 bits.
void check_cost(double latency_ns, double gb_per_s, const auto&... subject) {
  if (!(latency_ns >= 0 && latency_ns <= 1e12)) {
    detail::invalid(subject..., " has a latency of ", latency_ns, " ns; it must be from 0 to 1e12");
  }
  if (!(gb_per_s >= 1e-6 && gb_per_s <= 1e6)) {
    detail::invalid(subject..., " has a bandwidth of ", gb_per_s,
                    " GB/s; it must be from 1e-6 to 1e6");
  }
}

}  // namespace

std::string to_string(Memory memory) {
  const std::string kind = memory.is_gpu ? "gpu" : "host";
  return memory.number == Memory::kUnnumbered ? kind : kind + std::to_string(memory.number);
}

std::ostream& operator<<(std::ostream& out, Memory memory) { return out << to_string(memory); }

std::optional<Memory> parse_memory(std::string_view name) {
  const auto take = [&](std::string_view kind) {
    const auto same_letter = [](char any, char lower) { return (any | 0x20) == lower; };
    const bool found = std::ranges::equal(name.substr(0, kind.size()), kind, same_letter);
    if (found) name.remove_prefix(kind.size());
    return found;
  };
  Memory memory{.is_gpu = take("gpu")};
  if (!memory.is_gpu && !take("host")) return std::nullopt;
  if (!memory.is_gpu && name.empty()) return memory;
  const char* const end = std::to_address(name.end());
  const auto [stop, problem] = std::from_chars(std::to_address(name.begin()), end, memory.number);
  const bool numbered = problem == std::errc{} && memory.number != Memory::kUnnumbered;
  return numbered && stop == end ? std::optional(memory) : std::nullopt;
}

std::uint32_t Topology::enter(Memory memory) {
  return sites_.try_emplace(memory, static_cast<std::uint32_t>(sites_.size())).first->second;
}

Topology::Topology(const std::vector<Link>& links) : is_default_(false), links_(links) {
  for (std::uint32_t i = 0; i < links_.size(); ++i) {
    const Link& link = links_[i];
    check_cost(link.latency_ns, link.gb_per_s, "the link from ", link.from, " to ", link.to);
    const std::uint32_t from = enter(link.from);
    const std::uint32_t to = enter(link.to);
    if (sites_.size() > kMaxMemories) {
      detail::fail(ErrorCode::too_large, "the links join more than ", kMaxMemories, " memories");
    }
    incoming_.resize(sites_.size());
    std::vector<std::uint32_t>& row = incoming_[to];
    if (row.size() <= from) row.resize(from + 1, kNone);
    if (row[from] != kNone) {
      detail::invalid("the link from ", link.from, " to ", link.to, " is given twice");
    }
    row[from] = i;
  }
}

Topology Topology::of_groups(std::vector<MemoryGroup> groups, const std::vector<Link>& links) {
  std::size_t members = 0;
  for (const MemoryGroup& group : groups) members += group.memories.size();
  if (members > kMaxGroupMembers) {
    detail::fail(ErrorCode::too_large, "the groups have more than ", kMaxGroupMembers, " members");
  }
  Topology topology(links);
  topology.groups_ = std::move(groups);
  topology.nestings_.resize(topology.groups_.size());
  std::vector<std::uint32_t> largest_first(topology.groups_.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater(), [&](std::uint32_t group) {
    return topology.groups_[group].memories.size();
  });
  for (const std::uint32_t group : largest_first) topology.nest(group);
  return topology;
}

// All larger groups are in place, so this one's members must have one smallest group so far.
void Topology::nest(std::uint32_t group) {
  const auto& [memories, latency_ns, gb_per_s] = groups_[group];
  check_cost(latency_ns, gb_per_s, "group ", group);
  Nesting& nesting = nestings_[group];
  for (const Memory& memory : memories) {
    const std::uint32_t site = enter(memory);
    innermost_.resize(sites_.size(), kNone);
    const std::uint32_t around = std::exchange(innermost_[site], group);
    if (around == group) detail::invalid("group ", group, " has ", memory, " twice");
    if (&memory == memories.data()) nesting.parent = around;
    if (around != nesting.parent) {
      detail::invalid("group ", group, " lies partly in another, which has only one of ",
                      memories.front(), " and ", memory);
    }
  }
  if (nesting.parent != kNone) nesting.depth = nestings_[nesting.parent].depth + 1;
  if (nesting.depth > kMaxGroupDepth) {
    detail::fail(ErrorCode::too_large, "groups nest at most ", kMaxGroupDepth, " deep");
  }
}

std::optional<Link> Topology::link_by_groups(Site from, Site to) const {
  if (std::max(from.index, to.index) >= innermost_.size()) return std::nullopt;
  std::uint32_t one = innermost_[from.index];
  std::uint32_t other = innermost_[to.index];
  while (one != kNone && other != kNone) {
    if (from.index == to.index) return default_link(from.memory, to.memory);
    if (one == other) {
      return Link{from.memory, to.memory, groups_[one].latency_ns, groups_[one].gb_per_s};
    }
    std::uint32_t& deeper = nestings_[one].depth > nestings_[other].depth ? one : other;
    deeper = nestings_[deeper].parent;
  }
  return std::nullopt;
}

std::vector<Memory> Topology::memories() const {
  std::vector<Memory> memories;
  memories.reserve(sites_.size());
  for (const auto& [memory, index] : sites_) memories.push_back(memory);
  return memories;
}

Topology::Site Topology::site(Memory memory) const {
  const auto found = sites_.find(memory);
  return {memory, found == sites_.end() ? kNone : found->second};
}

}  // namespace copyplan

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

std::uint32_t Topology::Body::enter(Memory memory) {
  return sites.try_emplace(memory, static_cast<std::uint32_t>(sites.size())).first->second;
}

Topology::Body::Body(std::vector<Link> listed) : links(std::move(listed)) {
  for (std::uint32_t i = 0; i < links.size(); ++i) {
    const Link& link = links[i];
    check_cost(link.latency_ns, link.gb_per_s, "the link from ", link.from, " to ", link.to);
    const std::uint32_t from = enter(link.from);
    const std::uint32_t to = enter(link.to);
    if (sites.size() > kMaxMemories) {
      detail::fail(ErrorCode::too_large, "the links join more than ", kMaxMemories, " memories");
    }
    incoming.resize(sites.size());
    std::vector<std::uint32_t>& row = incoming[to];
    if (row.size() <= from) row.resize(from + 1, kNone);
    if (row[from] != kNone) {
      detail::invalid("the link from ", link.from, " to ", link.to, " is given twice");
    }
    row[from] = i;
  }
}

Topology::Topology(const std::vector<Link>& links) : body_(std::make_shared<Body>(links)) {}

Topology Topology::of_groups(std::vector<MemoryGroup> groups, const std::vector<Link>& links) {
  std::size_t members = 0;
  for (const MemoryGroup& group : groups) members += group.memories.size();
  if (members > kMaxGroupMembers) {
    detail::fail(ErrorCode::too_large, "the groups have more than ", kMaxGroupMembers, " members");
  }
  const auto body = std::make_shared<Body>(links);
  body->groups = std::move(groups);
  body->nestings.resize(body->groups.size());
  std::vector<std::uint32_t> largest_first(body->groups.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::sort(largest_first, {}, [&](std::uint32_t group) {
    return std::pair(-std::ssize(body->groups[group].memories), group);
  });
  for (const std::uint32_t group : largest_first) body->nest(group);
  Topology topology;
  topology.body_ = body;
  return topology;
}

// All larger groups are in place, so this one's members must have one smallest group so far.
void Topology::Body::nest(std::uint32_t group) {
  const auto& [memories, latency_ns, gb_per_s] = groups[group];
  check_cost(latency_ns, gb_per_s, "group ", group);
  Nesting& nesting = nestings[group];
  for (const Memory& memory : memories) {
    const std::uint32_t site = enter(memory);
    innermost.resize(sites.size(), kNone);
    const std::uint32_t around = std::exchange(innermost[site], group);
    if (around == group) detail::invalid("group ", group, " has ", memory, " twice");
    if (&memory == memories.data()) nesting.parent = around;
    if (around != nesting.parent) {
      detail::invalid("group ", group, " lies partly in another, which has only one of ",
                      memories.front(), " and ", memory);
    }
  }
  if (nesting.parent != kNone) nesting.depth = nestings[nesting.parent].depth + 1;
  if (nesting.depth > kMaxGroupDepth) {
    detail::fail(ErrorCode::too_large, "groups nest at most ", kMaxGroupDepth, " deep");
  }
}

std::optional<Link> Topology::Body::link_by_groups(Site from, Site to) const {
  if (std::max(from.index, to.index) >= innermost.size()) return std::nullopt;
  std::uint32_t one = innermost[from.index];
  std::uint32_t other = innermost[to.index];
  while (one != kNone && other != kNone) {
    if (from.index == to.index) return default_link(from.memory, to.memory);
    if (one == other) {
      return Link{from.memory, to.memory, groups[one].latency_ns, groups[one].gb_per_s};
    }
    std::uint32_t& deeper = nestings[one].depth > nestings[other].depth ? one : other;
    deeper = nestings[deeper].parent;
  }
  return std::nullopt;
}

const std::vector<Link>& Topology::links() const {
  static const std::vector<Link> kNoLinks;
  return body_ ? body_->links : kNoLinks;
}

const std::vector<MemoryGroup>& Topology::groups() const {
  static const std::vector<MemoryGroup> kNoGroups;
  return body_ ? body_->groups : kNoGroups;
}

std::vector<Memory> Topology::memories() const {
  std::vector<Memory> memories;
  if (!body_) return memories;
  memories.reserve(body_->sites.size());
  for (const auto& [memory, index] : body_->sites) memories.push_back(memory);
  return memories;
}

Topology::Site Topology::site(Memory memory) const {
  if (!body_) return {memory};
  const auto found = body_->sites.find(memory);
  return {memory, found == body_->sites.end() ? kNone : found->second};
}

}  // namespace copyplan

#include "copyplan/planner/topology.hpp"

#include <algorithm>
#include <charconv>
#include <memory>

#include "common/fail.hpp"

namespace copyplan {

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

Topology::Topology(const std::vector<Link>& links) : is_default_(false), links_(links) {
  const auto enter = [&](Memory memory) {
    const auto next = static_cast<std::uint32_t>(sites_.size());
    const std::uint32_t index = sites_.try_emplace(memory, next).first->second;
    if (sites_.size() > kMaxMemories) {
      detail::fail(ErrorCode::too_large, "the links join more than ", kMaxMemories, " memories");
    }
    incoming_.resize(sites_.size());
    return index;
  };
  for (std::uint32_t i = 0; i < links_.size(); ++i) {
    const Link& link = links_[i];
    const auto require = [&](bool holds, const auto&... cause) {
      if (!holds) detail::invalid("the link from ", link.from, " to ", link.to, cause...);
    };
    // These bounds keep the solver's integer costs precise and within 128 bits.
    require(link.latency_ns >= 0 && link.latency_ns <= 1e12, " has a latency of ", link.latency_ns,
            " ns; it must be from 0 to 1e12");
    require(link.gb_per_s >= 1e-6 && link.gb_per_s <= 1e6, " has a bandwidth of ", link.gb_per_s,
            " GB/s; it must be from 1e-6 to 1e6");
    const std::uint32_t from = enter(link.from);
    const std::uint32_t to = enter(link.to);
    std::vector<std::uint32_t>& row = incoming_[to];
    if (row.size() <= from) row.resize(from + 1, kNone);
    require(row[from] == kNone, " is given twice");
    row[from] = i;
  }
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

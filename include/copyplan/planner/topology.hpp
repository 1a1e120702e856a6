#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace copyplan {

/// A place that stores bytes: `host`, `hostN` or `gpuN`. `host` and `host0` are two memories.
struct Memory {
  static constexpr std::uint32_t kUnnumbered = ~std::uint32_t{0};

  bool is_gpu = false;
  std::uint32_t number = kUnnumbered;

  constexpr auto operator<=>(const Memory&) const = default;
};

constexpr Memory host(std::uint32_t number = Memory::kUnnumbered) { return {false, number}; }
constexpr Memory gpu(std::uint32_t number) { return {true, number}; }

std::string to_string(Memory memory);
std::ostream& operator<<(std::ostream& out, Memory memory);
/// Reads a memory's name, in any letter case.
std::optional<Memory> parse_memory(std::string_view name);

/// A one-way link. A copy over it costs `latency_ns + bytes / gb_per_s` nanoseconds.
struct Link {
  Memory from;
  Memory to;
  double latency_ns = 0;  ///< From 0 to 10^12.
  double gb_per_s = 0;    ///< From 10^-6 to 10^6.

  bool operator==(const Link&) const = default;
};

/// Memories that are all linked with each other at one cost, such as a node's GPUs, the node, or
/// the whole cluster.
struct MemoryGroup {
  std::vector<Memory> memories;
  double latency_ns = 0;
  double gb_per_s = 0;

  bool operator==(const MemoryGroup&) const = default;
};

/// Which memories can copy to which, and at what cost. It never changes, and copies share it.
class Topology {
 public:
  /// Links every pair of memories as `default_link` does.
  Topology() = default;
  /// Has only these links, also within one memory.
  explicit Topology(const std::vector<Link>& links);
  /// Links two memories as the smallest group that has both does, and a memory with itself as
  /// `default_link` does. `links` add to that, or override it. Groups that share a memory must lie
  /// one inside the other.
  static Topology of_groups(std::vector<MemoryGroup> groups, const std::vector<Link>& links = {});

  /// 2,500 ns and: 1,500 GB/s within a GPU, 200 between GPUs, 50 between a host and a GPU, and 20
  /// between or within hosts.
  static constexpr Link default_link(Memory from, Memory to) {
    const double between_gpus = from == to ? 1500 : 200;
    return {from, to, 2500, from.is_gpu != to.is_gpu ? 50 : from.is_gpu ? between_gpus : 20};
  }

  /// Whether every pair is linked by default, in which case the lists below are empty.
  [[nodiscard]] bool is_default() const { return !body_; }
  /// Those that were listed one by one.
  [[nodiscard]] const std::vector<Link>& links() const;
  [[nodiscard]] const std::vector<MemoryGroup>& groups() const;
  [[nodiscard]] std::vector<Memory> memories() const;

  /// A memory that has been looked up once, so that its links are found in constant time.
  struct Site {
    Memory memory;
    std::uint32_t index = kNone;
  };
  [[nodiscard]] Site site(Memory memory) const;

  [[nodiscard]] std::optional<Link> link(Site from, Site to) const {
    if (!body_) return default_link(from.memory, to.memory);
    const std::vector<std::vector<std::uint32_t>>& incoming = body_->incoming;
    if (to.index < incoming.size() && from.index < incoming[to.index].size()) {
      const std::uint32_t found = incoming[to.index][from.index];
      if (found != kNone) return body_->links[found];
    }
    return body_->groups.empty() ? std::nullopt : body_->link_by_groups(from, to);
  }
  [[nodiscard]] std::optional<Link> link(Memory from, Memory to) const {
    return link(site(from), site(to));
  }

  static constexpr std::size_t kMaxMemories = 4096;  ///< In links that are listed one by one.
  static constexpr std::size_t kMaxGroupMembers = 1 << 19;  ///< Summed over the groups.
  static constexpr std::size_t kMaxGroupDepth = 8;

 private:
  static constexpr std::uint32_t kNone = ~std::uint32_t{0};

  struct Nesting {
    std::uint32_t parent = kNone;  // The smallest group around this one.
    std::uint32_t depth = 1;
  };

  struct Body {
    explicit Body(std::vector<Link> listed);

    std::uint32_t enter(Memory memory);
    void nest(std::uint32_t group);
    [[nodiscard]] std::optional<Link> link_by_groups(Site from, Site to) const;

    std::vector<Link> links;
    std::map<Memory, std::uint32_t> sites;
    std::vector<std::vector<std::uint32_t>> incoming;  // [to][from] is an index into `links`.
    std::vector<MemoryGroup> groups;
    std::vector<Nesting> nestings;         // By group.
    std::vector<std::uint32_t> innermost;  // By site: its smallest group.
  };

  std::shared_ptr<const Body> body_;  // Null for the default.
};

}  // namespace copyplan

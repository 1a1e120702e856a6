// The bound is the latest of several, each of which holds for every schedule. None uses the
// planner.

#include <bit>
#include <boost/pending/disjoint_sets.hpp>
#include <limits>
#include <map>
#include <set>

#include "copyplan/dryrun/finish.hpp"

namespace copyplan {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// How to count the elements of boxes that may overlap. Only the exact way needs to keep them.
enum class Count : std::uint8_t { at_least, at_most, exactly };

class Elements {
 public:
  void add(const Box& box, bool keeps_boxes) {
    const auto size = static_cast<double>(box.size());
    largest_ = std::max(largest_, size);
    sum_ += size;
    if (!keeps_boxes) return;
    rank_ = box.rank();
    axes_.insert(axes_.end(), box.axes().begin(), box.axes().end());
  }
  [[nodiscard]] Region region() const {
    return Region(Ranges(BoxSpan(axes_.data(), axes_.size() / rank_, rank_)));
  }
  [[nodiscard]] double count(Count how) const {
    if (how == Count::exactly) return static_cast<double>(region().elements());
    return how == Count::at_least ? largest_ : sum_;
  }

 private:
  double largest_ = 0;
  double sum_ = 0;
  std::vector<Range> axes_;
  std::size_t rank_ = 1;
};

using Reads = std::map<ReplicaId, Elements>;

// What is known of a memory that has replicas.
struct Port {
  std::size_t replicas = 0;
  double rate_in = 0;  // Of its fastest link in, and out.
  double rate_out = 0;
  double import_rate = 0;         // Of its fastest link from another port.
  std::set<std::size_t> feeders;  // At most two of the ports with a link to it.
  double missing = 0;             // Elements, summed over its replicas.
  double imported = 0;            // The most that one of them lacks and no replica here holds.
  std::set<std::size_t> origins;  // The other ports that alone hold something that it lacks.
  Elements must_send;
  double must_feed = 0;  // Elements that go to ports which have no other feeder.
};

class Bound {
 public:
  Bound(const Directory& directory, const Reads& reads, bool keeps_boxes)
      : directory_(directory), keeps_boxes_(keeps_boxes) {
    for (const ReplicaId id : directory.replicas()) {
      const auto [found, is_new] = numbers_.try_emplace(directory.memory(id), ports_.size());
      if (is_new) ports_.emplace_back();
      ++ports_[found->second].replicas;
    }
    for_each_mesh([&](const Mesh& mesh) { note_rates(mesh); });
    find_islands();
    for (const auto& [reader, elements] : reads) add_read(reader, elements.region());
    for (const Port& port : ports_) {
      if (port.feeders.size() == 1) ports_[*port.feeders.begin()].must_feed += port.missing;
    }
  }

  [[nodiscard]] double nanoseconds(Count how) const {
    double latest = 0;
    for (const Port& port : ports_) latest = std::max(latest, port_bound(port, how));
    for (const auto& [leader, island] : islands_)
      latest = std::max(latest, island_bound(island, how));
    return latest;
  }

 private:
  // Links of one price, from each of some ports to each of some others.
  struct Mesh {
    std::vector<std::size_t> from;
    std::vector<std::size_t> to;
    double latency_ns;
    double rate;
    [[nodiscard]] bool joins_ports() const {
      return from.size() > 1 || to.size() > 1 || from != to;
    }
  };
  struct Island {
    std::vector<std::size_t> ports;
    Elements entering;  // What it needs and none of its ports holds.
  };

  [[nodiscard]] std::size_t port_of(ReplicaId id) const {
    return numbers_.at(directory_.memory(id));
  }

  // Covers every link between ports, and may make some faster than they are.
  void for_each_mesh(const std::function<void(const Mesh&)>& see) const {
    const auto add = [&](std::span<const Memory> from, std::span<const Memory> to,
                         const auto& price) {
      Mesh mesh{{}, {}, price.latency_ns, price.gb_per_s};
      for (const auto& [memories, ports] : {std::pair(from, &mesh.from), std::pair(to, &mesh.to)}) {
        for (const Memory memory : memories) {
          if (numbers_.contains(memory)) ports->push_back(numbers_.at(memory));
        }
      }
      if (!mesh.from.empty() && !mesh.to.empty()) see(mesh);
    };
    const Topology& topology = directory_.topology();
    std::array<std::vector<Memory>, 2> kinds;
    for (const auto& [memory, number] : numbers_) {
      kinds.at(memory.is_gpu ? 1 : 0).push_back(memory);
      if (const auto own = topology.link(memory, memory)) add({&memory, 1}, {&memory, 1}, *own);
    }
    for (const Link& link : topology.links()) add({&link.from, 1}, {&link.to, 1}, link);
    for (const MemoryGroup& group : topology.groups()) add(group.memories, group.memories, group);
    if (!topology.is_default()) return;
    for (const std::vector<Memory>& from : kinds) {
      for (const std::vector<Memory>& to : kinds) {
        if (from.empty() || to.empty()) continue;
        add(from, to, Topology::default_link(from.front(), to.back()));
      }
    }
  }

  void note_rates(const Mesh& mesh) {
    if (mesh.joins_ports()) {
      fastest_ = std::max(fastest_, mesh.rate);
    } else if (ports_[mesh.from.front()].replicas == 1) {
      return;  // Nothing can be copied within that memory.
    }
    latency_ns_ = std::min(latency_ns_, mesh.latency_ns);
    for (const std::size_t from : mesh.from) {
      ports_[from].rate_out = std::max(ports_[from].rate_out, mesh.rate);
    }
    for (const std::size_t to : mesh.to) {
      Port& port = ports_[to];
      port.rate_in = std::max(port.rate_in, mesh.rate);
      if (mesh.joins_ports()) port.import_rate = std::max(port.import_rate, mesh.rate);
      for (std::size_t i = 0; i < mesh.from.size() && port.feeders.size() < 2; ++i) {
        port.feeders.insert(mesh.from[i]);
      }
    }
  }

  // Links of over half the fastest rate join ports into islands. The others cross between islands.
  void find_islands() {
    boost::disjoint_sets_with_storage<> sets(ports_.size());
    for_each_mesh([&](const Mesh& mesh) {
      if (!mesh.joins_ports()) return;
      if (2 * mesh.rate <= fastest_) {
        crossing_rate_ = std::max(crossing_rate_, mesh.rate);
        return;
      }
      for (const std::size_t from : mesh.from) sets.union_set(from, mesh.to.front());
      for (const std::size_t to : mesh.to) sets.union_set(to, mesh.to.front());
    });
    for (std::size_t port = 0; port < ports_.size(); ++port) {
      leaders_.push_back(sets.find_set(port));
      islands_[leaders_.back()].ports.push_back(port);
    }
  }

  void add_read(ReplicaId reader, const Region& region) {
    const std::size_t port = port_of(reader);
    const auto is_here = [&](ReplicaId id) { return port_of(id) == port; };
    double imported = 0;
    for (const Box& box : region) {
      directory_.for_each_cell(box, [&](const Box& cell, std::span<const ReplicaId> holders) {
        if (holders.empty() || std::ranges::binary_search(holders, reader)) return;
        add_missing(port, cell, holders);
        if (std::ranges::none_of(holders, is_here)) imported += static_cast<double>(cell.size());
      });
    }
    ports_[port].imported = std::max(ports_[port].imported, imported);
  }

  void add_missing(std::size_t port, const Box& cell, std::span<const ReplicaId> holders) {
    ports_[port].missing += static_cast<double>(cell.size());
    const std::size_t origin = port_of(holders.front());
    if (std::ranges::all_of(holders, [&](ReplicaId id) { return port_of(id) == origin; })) {
      ports_[origin].must_send.add(cell, keeps_boxes_);
      if (origin != port) ports_[port].origins.insert(origin);
    }
    const auto is_near = [&](ReplicaId id) { return leaders_[port_of(id)] == leaders_[port]; };
    if (std::ranges::none_of(holders, is_near))
      islands_[leaders_[port]].entering.add(cell, keeps_boxes_);
  }

  // Nothing takes no time, and neither does what has no link: that step is refused.
  [[nodiscard]] double moving(double elements, double rate) const {
    const auto element_bytes = static_cast<double>(directory_.shape().element_bytes());
    return elements > 0 && rate > 0 ? elements * element_bytes / rate : 0;
  }

  [[nodiscard]] double receiving(const Port& port) const {
    return moving(port.imported, port.import_rate) +
           moving(port.missing - port.imported, port.rate_in);
  }

  // A port must receive and send its bytes. And since it hears from one other at a time, the ports
  // whose data it has can at most double with each latency.
  [[nodiscard]] double port_bound(const Port& port, Count how) const {
    const double longest =
        std::max(receiving(port),
                 moving(std::max(port.must_send.count(how), port.must_feed), port.rate_out));
    if (longest == 0) return 0;
    const auto doublings = static_cast<double>(std::bit_width(port.origins.size()));
    return std::max(latency_ns_ + longest, doublings * latency_ns_);
  }

  // What enters an island takes a slow link once. At best its ports share all receiving evenly.
  [[nodiscard]] double island_bound(const Island& island, Count how) const {
    double total = 0;
    double import_rate = crossing_rate_;
    for (const std::size_t port : island.ports) {
      total += receiving(ports_[port]);
      import_rate = std::max(import_rate, ports_[port].import_rate);
    }
    const double entering = island.entering.count(how);
    if (crossing_rate_ > 0)
      total += moving(entering, crossing_rate_) - moving(entering, import_rate);
    return total == 0 ? 0 : latency_ns_ + total / static_cast<double>(island.ports.size());
  }

  const Directory& directory_;
  bool keeps_boxes_;
  std::map<Memory, std::size_t> numbers_;
  std::vector<Port> ports_;
  std::vector<std::size_t> leaders_;       // For each port, the one that stands for its island.
  std::map<std::size_t, Island> islands_;  // By leader.
  double latency_ns_ = kInfinity;          // The least of any link.
  double fastest_ = 0;                     // Between two ports.
  double crossing_rate_ = 0;
};

}  // namespace

double finish_bound_ns(const Directory& before, const Step& step) {
  Reads reads;
  for (const Request& request : step.requests) {
    if (request.op != Operation::read && request.op != Operation::write) continue;
    request.ranges.for_each([&](const Box& box) {
      if (!box.empty()) reads[request.replica].add(box, true);
    });
  }
  // Uniting the boxes takes the most work, and is left out where it could add little.
  const Bound rough(before, reads, false);
  const double at_least = rough.nanoseconds(Count::at_least);
  if (rough.nanoseconds(Count::at_most) <= 1.01 * at_least) return at_least;
  return Bound(before, reads, true).nanoseconds(Count::exactly);
}

}  // namespace copyplan

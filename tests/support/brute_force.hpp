#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "copyplan/planner.hpp"
#include "copyplan/testing/random.hpp"

namespace copyplan {

/// A read of at most 64 elements, in any number of dimensions, solved by trying every schedule of
/// direct copies. It shares nothing with the solver. A set of elements is a mask.
class BruteForce {
 public:
  struct Score {
    double first = 0;  ///< Bytes or copies, by the goal.
    double cost = 0;
    auto operator<=>(const Score&) const = default;
  };

  BruteForce(const Holdings& holdings, const Request& request, const Options& options)
      : shape_(holdings.shape), options_(options) {
    const Replica& target = holdings.replicas[request.replica];
    const std::uint64_t held = mask(target.valid);
    const std::uint64_t allowed =
        mask(options.overfetch ? Layout(shape_, target.window).window() : request.ranges) &
        ~(held & mask(options.keep));
    for (const Replica& source : holdings.replicas)
      needed_ |= mask(request.ranges) & ~held & mask(source.valid);
    for (const Replica& source : holdings.replicas) {
      const auto link = holdings.topology.link(source.memory, target.memory);
      if (&source != &target && link) add_candidates({}, 0, mask(source.valid) & allowed, *link);
    }
  }

  static Score score_of(const Schedule& schedule, Goal goal) {
    const auto first = goal == Goal::bytes    ? schedule.bytes()
                       : goal == Goal::copies ? schedule.size()
                                              : 0;
    return {static_cast<double>(first), schedule.cost_ns()};
  }

  /// Nothing if no schedule fits. `max_ranges` counts as it does in one dimension.
  std::optional<Score> best(std::uint64_t max_copies = kNoCap, std::uint64_t max_ranges = kNoCap) {
    known_.clear();
    return search(
        0, 0, {std::min<std::uint64_t>(max_copies, 99), std::min<std::uint64_t>(max_ranges, 99)});
  }

 private:
  struct Candidate {
    std::uint64_t cells;
    Score score;
  };
  using Left = std::pair<std::uint64_t, std::uint64_t>;  // Copies and ranges; 99 is no cap.

  [[nodiscard]] std::uint64_t mask(const Ranges& ranges) const {
    std::uint64_t cells = 0;
    const Layout dense(shape_);
    ranges.for_each([&](const Box& box) {
      for (Index a = box[0].begin; a < box[0].end; ++a) {
        for (Index b = box[1].begin; b < box[1].end; ++b) {
          for (Index c = box[2].begin; c < box[2].end; ++c) {
            cells |= std::uint64_t{1}
                     << dense.offset({{a, a}, {b, b}, {c, c}}) / shape_.element_bytes();
          }
        }
      }
    });
    return cells;
  }

  void add_candidates(Box box, std::size_t axis, std::uint64_t room, const Link& link) {
    if (axis >= std::min(shape_.rank(), kMaxRank)) {
      const auto bytes = static_cast<double>(box.size() * shape_.element_bytes());
      const double first = options_.goal == Goal::bytes    ? bytes
                           : options_.goal == Goal::copies ? 1
                                                           : 0;
      if ((mask(box) & ~room) == 0)
        candidates_.push_back({mask(box), {first, link.latency_ns + bytes / link.gb_per_s}});
      return;
    }
    for (Index end = 1; end <= shape_.whole()[axis].end; ++end) {
      for (Index begin = 0; begin < end; ++begin) {
        box[axis] = {begin, end};
        add_candidates(box, axis + 1, room, link);
      }
    }
  }

  // Each step takes a copy over the first needed element that is left or, under a cap on ranges,
  // one that continues the latest, whose last element is `tip`.
  std::optional<Score> search(std::uint64_t written, std::uint64_t tip, Left left) {
    const std::uint64_t open = needed_ & ~written;
    if (open == 0) return Score{};
    const std::uint64_t next = open & (0 - open);
    if (shape_.rank() == 1) written = (needed_ & written) | (tip == 0 ? 0 : 2 * tip - 1);
    const auto [entry, is_new] = known_.try_emplace({written, tip, left});
    if (!is_new || left.first == 0) return entry->second;
    const auto less_one = [](std::uint64_t count) { return count == 99 ? count : count - 1; };
    for (const auto& [cells, score] : candidates_) {
      const bool continues = left.second != 99 && (cells & 2 * tip) != 0;
      if ((cells & written) != 0 || (!continues && ((cells & next) == 0 || left.second == 0)))
        continue;
      const auto rest =
          search(written | cells, shape_.rank() == 1 ? std::bit_floor(cells) : 0,
                 {less_one(left.first), continues ? left.second : less_one(left.second)});
      if (!rest) continue;
      const Score total{score.first + rest->first, score.cost + rest->cost};
      entry->second = std::min(entry->second.value_or(total), total);
    }
    return entry->second;
  }

  Shape shape_;
  Options options_;
  std::uint64_t needed_ = 0;
  std::vector<Candidate> candidates_;
  std::map<std::tuple<std::uint64_t, std::uint64_t, Left>, std::optional<Score>> known_;
};

/// Replica 0 is to read all of a small array that three sources, at different speeds, share by
/// random writes and reads. A cell costs 500 to 2,000 ns.
inline Scenario small_box_problem(testing::Random& random, const Shape& shape, double latency_ns) {
  const auto bytes = static_cast<double>(shape.element_bytes());
  std::vector<Link> links;
  for (std::uint32_t i = 1; i <= 3; ++i) {
    links.push_back(
        {gpu(i), gpu(0), latency_ns, bytes / random.pick({500.0, 1000.0, 1000.0, 2000.0})});
  }
  Directory directory(shape);
  for (std::uint32_t i = 0; i <= 3; ++i) directory.add_replica({.memory = gpu(i)});
  directory.overwrite(1, shape.whole());
  for (std::uint64_t left = random.between(3, 10); left > 0; --left) {
    Box box;
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
      box[axis].begin = random.below(shape.whole()[axis].end);
      box[axis].end = random.between(box[axis].begin + 1, shape.whole()[axis].end);
    }
    const auto replica = static_cast<ReplicaId>(random.below(4));
    replica != 0 && random.percent(50) ? directory.overwrite(replica, box)
                                       : directory.mark_valid(replica, box);
  }
  return {"", shape, Topology(links), directory.snapshot(), {}};
}

/// Our cost over the optimum's, for `count` such problems.
struct Closeness {
  double mean = 0;
  double worst = 1;
};
inline Closeness closeness(const Shape& shape, double latency_ns, const Options& options,
                           int count) {
  testing::Random random(7);
  Closeness found;
  for (int done = 0; done < count;) {
    const Scenario problem = small_box_problem(random, shape, latency_ns);
    const Holdings holdings{problem.shape, problem.topology, problem.replicas};
    const Request request{0, shape.whole()};
    const auto best = BruteForce(holdings, request, options).best(options.max_copies);
    if (!best || best->cost == 0) continue;
    try {
      const double ratio = plan(holdings, request, options).cost_ns() / best->cost;
      found = {found.mean + ratio / count, std::max(found.worst, ratio)};
      ++done;
    } catch (const Error& error) {  // Under a cap, the heuristic may miss the only fit.
      if (error.code != ErrorCode::cap_exceeded) throw;
    }
  }
  return found;
}

}  // namespace copyplan

#include "copyplan/testing/generate.hpp"

#include <numeric>
#include <set>

#include "common/fail.hpp"
#include "copyplan/testing/random.hpp"

namespace copyplan::testing {
namespace {

// Draws in units, which `scaled` turns into elements. No call has two draws among its arguments:
// compilers evaluate those in different orders.
class Generator {
 public:
  Generator(Random& random, const GenerateOptions& options) : random_(random), options_(options) {}

  Scenario make() {
    make_shape();
    const std::uint64_t replicas = random_.between(2, options_.max_replicas);
    for (std::uint64_t i = 0; i < replicas; ++i) add_replica();
    if (options_.kind == Kind::route || random_.percent(50)) make_links();
    for (std::uint64_t left = random_.between(1, options_.max_steps); left > 0; --left) add_step();
    return std::move(scenario_);
  }

 private:
  // More than three axes would soon pass the largest array.
  [[nodiscard]] Box scaled(Box box) const {
    for (std::size_t axis = 0; axis < std::min<std::size_t>(rank_, 3); ++axis) {
      box[axis] = {box[axis].begin * options_.scale, box[axis].end * options_.scale};
    }
    return box;
  }

  Box inside(const Box& bounds, Index longest) {
    Box box;
    for (std::size_t axis = 0; axis < rank_; ++axis) {
      const Index begin = bounds[axis].begin + random_.below(bounds[axis].size());
      box[axis] = {begin, begin + random_.between(1, std::min(longest, bounds[axis].end - begin))};
    }
    return box;
  }

  std::vector<Box> scatter(const Box& bounds, std::uint64_t least, std::uint64_t most) {
    std::vector<Box> boxes(random_.between(least, most));
    for (Box& box : boxes) box = scaled(inside(bounds, random_.percent(70) ? 3 : kNoCap));
    return boxes;
  }

  std::size_t draw_rank() {
    switch (options_.kind) {
      case Kind::line: return 1;
      case Kind::box: return random_.between(2, 3);
      case Kind::route: return random_.between(1, 3);
      case Kind::tensor: return random_.between(1, kMaxRank);
    }
    detail::invalid("there is no such kind of scenario");
  }

  void make_shape() {
    constexpr std::array<Index, kMaxRank> kLongestByRank{60, 14, 6, 5, 4, 4, 3, 3};
    rank_ = draw_rank();
    for (std::size_t axis = 0; axis < rank_; ++axis) {
      whole_[axis] = {0, random_.between(rank_ > 3 ? 1 : 3, kLongestByRank.at(rank_ - 1))};
    }
    std::vector<Index> extents;
    for (const Box whole = scaled(whole_); const Range range : whole.axes()) {
      extents.push_back(range.end);
    }
    scenario_.shape = Shape(extents, random_.pick<Index>({1, 2, 4, 8, 12}));
  }

  void add_replica() {
    const bool is_host = windows_.empty();
    const Box window =
        windows_.emplace_back(!is_host && random_.percent(30) ? inside(whole_, kNoCap) : whole_);
    Replica replica{"host", host(), scaled(window)};
    if (!is_host) {
      replica.name = detail::text("r", windows_.size() - 1);
      replica.memory =
          gpu(static_cast<std::uint32_t>(random_.below(options_.max_replicas / 2 + 1)));
    }
    replica.valid = scatter(window, 0, 8);
    if (is_host && (!options_.with_options || random_.percent(75))) replica.valid = replica.window;
    if (options_.kind == Kind::tensor) {
      if (random_.percent(70)) replica.strides = make_strides(replica.window);
    } else if (rank_ > 1 && random_.percent(40)) {
      const Index element = scenario_.shape.element_bytes();
      replica.pitch.row = replica.window[rank_ - 1].size() * element + random_.below(3 * element);
      if (rank_ == 3)
        replica.pitch.plane = replica.window[1].size() * replica.pitch.row + random_.below(20);
    }
    scenario_.replicas.push_back(std::move(replica));
  }

  Strides make_strides(const Box& window) {
    std::vector<std::size_t> fastest_first(rank_);
    std::iota(fastest_first.rbegin(), fastest_first.rend(), std::size_t{0});
    if (random_.percent(75)) random_.shuffle(fastest_first);
    const Index element = scenario_.shape.element_bytes();
    std::vector<Index> strides(rank_);
    Index spanned = element;
    for (const std::size_t axis : fastest_first) {
      strides[axis] = spanned + (random_.percent(20) ? random_.between(1, 2 * element) : 0);
      spanned = strides[axis] * window[axis].size();
    }
    return {strides};
  }

  void make_links() {
    std::set<Memory> memories;
    for (const Replica& replica : scenario_.replicas) memories.insert(replica.memory);
    std::vector<Link> links;
    for (const Memory from : memories) {
      for (const Memory to : memories) {
        const unsigned chance = options_.kind != Kind::route ? 100
                                : from.is_gpu && to.is_gpu   ? 35
                                : options_.with_options      ? 92
                                                             : 100;
        if (!random_.percent(chance)) continue;
        links.push_back({from, to, random_.pick({0.0, 1.0, 8.0, 2500.0}),
                         random_.pick({0.5, 4.0, 50.0, 1500.0})});
      }
    }
    scenario_.topology = Topology(links);
  }

  Request make_request(Operation op) {
    Request request{
        static_cast<ReplicaId>(random_.between(op == Operation::evict, windows_.size() - 1)),
        {},
        op};
    const Box& window = windows_[request.replica];
    request.ranges = scatter(window, 1, 6);
    if (op != Operation::overwrite && random_.percent(45)) request.ranges = scaled(window);
    if (op == Operation::evict && options_.with_options && random_.percent(30)) {
      request.to = static_cast<ReplicaId>(
          (request.replica + random_.between(1, windows_.size() - 1)) % windows_.size());
    }
    return request;
  }

  Options make_options() {
    Options options;
    options.goal = random_.pick({Goal::bytes, Goal::bytes, Goal::time, Goal::copies});
    if (random_.percent(40)) options.max_copies = random_.between(1, 7);
    if (random_.percent(30)) options.max_ranges = random_.between(1, 5);
    if (random_.percent(12)) {
      const Index unit = scaled(inside(whole_, 1)).size() * scenario_.shape.element_bytes();
      options.max_copy_bytes = unit * random_.between(1, 9) + 1;
    }
    if (random_.percent(50)) options.overflow = Overflow::rounds;
    options.overfetch = random_.percent(30);
    if (random_.percent(20)) options.keep = scatter(whole_, 1, 3);
    if (random_.percent(80)) options.uninitialized = Uninitialized::skip;
    if (options_.kind == Kind::route && random_.percent(15)) {
      options.sources.emplace();
      for (ReplicaId id = 0; id < windows_.size(); ++id) {
        if (random_.percent(85)) options.sources->push_back(id);
      }
    }
    return options;
  }

  void add_step() {
    using enum Operation;
    Step& step = scenario_.steps.emplace_back();
    const bool may_join = options_.kind == Kind::route || options_.kind == Kind::tensor;
    step.together = may_join && random_.percent(40);
    for (std::uint64_t left = step.together ? random_.between(2, 5) : 1; left > 0; --left) {
      const Operation last = options_.with_options ? discard : read;
      const Operation op =
          random_.pick({read, read, read, read, write, overwrite, overwrite, evict, last});
      step.requests.push_back(make_request(step.together ? read : op));
    }
    if (options_.with_options) step.options = make_options();
  }

  Random& random_;
  GenerateOptions options_;
  Scenario scenario_;
  std::size_t rank_ = 1;
  Box whole_;
  std::vector<Box> windows_;
};

}  // namespace

Scenario generate(std::uint64_t seed, const GenerateOptions& options) {
  Random random(seed);
  return generate(random, options);
}

Scenario generate(Random& random, const GenerateOptions& options) {
  if (options.max_replicas < 2 || options.max_replicas > kMaxReplicas) {
    detail::invalid("max_replicas must be from 2 to ", kMaxReplicas);
  }
  if (options.max_steps < 1) detail::invalid("max_steps must be at least 1");
  if (options.scale < 1 || options.scale > Index{1} << 52)
    detail::invalid("scale must be from 1 to 2^52");
  return Generator(random, options).make();
}

}  // namespace copyplan::testing

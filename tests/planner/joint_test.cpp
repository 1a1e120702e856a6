// Reads together, held against bounds that no schedule can beat.

#include <numeric>

#include "copyplan/planner.hpp"
#include "copyplan/testing/random.hpp"
#include "copyplan/testing/reshard.hpp"
#include "support/checks.hpp"
#include "support/networks.hpp"

namespace copyplan {
namespace {

constexpr Index kShard = Index{1} << 24;
constexpr double kLatency = 2500;

using Sizes = std::vector<Index>;

double sum_of(std::span<const Index> sizes) {
  return static_cast<double>(std::reduce(sizes.begin(), sizes.end()));
}

Sizes even(std::size_t count, Index size = kShard) { return Sizes(count, size); }

Sizes uneven(std::size_t count) {
  Sizes sizes;
  for (Index i = 1; i <= count; ++i) sizes.push_back(kShard / 8 + i * 2'654'435'761 % (2 * kShard));
  return sizes;
}

Sizes all_on_one(std::size_t count) {
  Sizes sizes(count, 0);
  sizes.front() = 16 * kShard;
  return sizes;
}

// GPU i holds the next `sizes[i]` bytes, and all GPUs read everything. The host can relay. The
// replicas are listed in a scrambled order.
Schedule all_gather(const Sizes& sizes, const Topology& topology, const Options& options = {}) {
  Directory directory(Shape({std::reduce(sizes.begin(), sizes.end())}, 1), topology);
  std::vector<Replica> replicas;
  Index begin = 0;
  for (std::uint32_t i = 0; i < sizes.size(); ++i) {
    replicas.push_back({.memory = gpu(i), .valid = {begin, begin + sizes[i]}});
    begin += sizes[i];
  }
  std::ranges::sort(replicas, {},
                    [](const Replica& r) { return r.memory.number * 40'503 % 65'537; });
  std::vector<Request> reads;
  for (const Replica& replica : replicas) {
    reads.push_back({directory.add_replica(replica), directory.shape().whole()});
  }
  directory.add_replica({});
  return together(directory, reads, options);
}

// Each byte of another node enters a node once at 25 GB/s, and goes to its other GPUs at 200. At
// best they share that work evenly.
double bound_on_nodes(const Sizes& sizes, const std::vector<std::uint32_t>& node_sizes) {
  const double total = sum_of(sizes);
  double bound = 0;
  std::span<const Index> rest = sizes;
  for (const std::uint32_t gpus : node_sizes) {
    const std::span<const Index> own = rest.first(gpus);
    rest = rest.subspan(gpus);
    const double receiving = (total - sum_of(own)) / 25 + total * (gpus - 1) / 200;
    const double emptiest = (total - static_cast<double>(std::ranges::min(own))) / 200;
    bound = std::max({bound, receiving / gpus, emptiest});
  }
  return bound;
}

std::size_t waves_of(const Schedule& schedule) {
  std::vector<std::size_t> waves(schedule.size(), 1);
  for (std::size_t i = 0; i < schedule.size(); ++i) {
    for (const std::uint32_t earlier : schedule.after(i)) {
      waves[i] = std::max(waves[i], waves[earlier] + 1);
    }
  }
  return std::ranges::max(waves);
}

TEST_CASE("all-gathers and broadcasts finish near the bound, on equal and unequal nodes") {
  using Nodes = std::vector<std::uint32_t>;
  for (const Nodes& node_sizes : {Nodes{8}, Nodes{13}, Nodes{8, 8}, Nodes{4, 4, 4, 4}, Nodes{8, 2},
                                  Nodes{8, 4, 3, 1}, Nodes{6, 6, 5}}) {
    const std::size_t gpus = std::reduce(node_sizes.begin(), node_sizes.end());
    CAPTURE(gpus);
    for (const auto& [sizes, most] :
         {std::pair(even(gpus), 1.1), {uneven(gpus), 1.2}, {all_on_one(gpus), 1.3}}) {
      const Schedule schedule = all_gather(sizes, nodes(node_sizes));
      CHECK(schedule.finish_ns() < most * bound_on_nodes(sizes, node_sizes));
      CHECK(static_cast<double>(schedule.bytes()) == sum_of(sizes) * static_cast<double>(gpus - 1));
    }
  }
}

TEST_CASE("on a ring, the GPU that lacks the most receives nearly all the time") {
  for (const std::uint32_t gpus : {4U, 8U, 13U}) {
    CAPTURE(gpus);
    for (const auto& [sizes, most] :
         {std::pair(even(gpus), 1.01), {uneven(gpus), 1.1}, {all_on_one(gpus), 1.35}}) {
      const double lacking = sum_of(sizes) - static_cast<double>(std::ranges::min(sizes));
      CHECK(all_gather(sizes, Topology(ring(gpus))).finish_ns() < most * lacking / 50);
    }
  }
}

TEST_CASE("a host that stages everything sends nearly all the time") {
  for (const std::uint32_t gpus : {4U, 9U}) {
    for (const Sizes& sizes : {even(gpus), uneven(gpus), all_on_one(gpus)}) {
      const Schedule schedule = all_gather(sizes, Topology(star(gpus)));
      CHECK(schedule.finish_ns() < 1.1 * sum_of(sizes) * (gpus - 1) / 50);
      CHECK(static_cast<double>(schedule.bytes()) == sum_of(sizes) * gpus);
    }
  }
}

TEST_CASE("where latency rules, what each GPU has doubles with each copy") {
  const Schedule schedule = all_gather(even(64, 4096), {});
  CHECK(schedule.size() == 64 * 6);
  CHECK(schedule.finish_ns() == doctest::Approx(6 * kLatency + 63 * 4096 / 200.0));
  CHECK(all_gather(even(24, 64), {}).finish_ns() < 6.1 * kLatency);
}

TEST_CASE("a resharding brings each byte into a node once, and all its GPUs take part in that") {
  using Mesh = std::vector<Index>;
  for (const auto& [from, to, copies, per_node] : {std::tuple(Mesh{8, 1}, Mesh{1, 1}, 8U, 8U),
                                                   {{12, 1}, {1, 2}, 6, 4},
                                                   {{6, 3}, {1, 3}, 4, 6}}) {
    const Scenario scenario = testing::generate(
        testing::Resharding{.from = from, .to = to, .copies = copies, .gpus_per_node = per_node});
    const auto columns = static_cast<double>(to[1]);
    const double shard = static_cast<double>(scenario.shape.bytes()) / columns;
    const double twins = per_node / columns;
    const Schedule schedule = together(initial_directory(scenario), scenario.steps[0].requests);
    CHECK(schedule.finish_ns() < 1.1 * (shard / 25 + (twins - 1) * shard / 200) / twins);
  }
}

TEST_CASE("an uneven exchange is no later than its direct copies in rotation") {
  testing::Random random(5);
  for (std::uint32_t gpus = 3; gpus < 12; ++gpus) {
    Directory directory(Shape({kShard * gpus * gpus}, 1));
    for (std::uint32_t i = 0; i < gpus; ++i) directory.add_replica({.memory = gpu(i)});
    std::vector<Request> reads;
    std::vector<double> sent(gpus);
    std::vector<double> received(gpus);
    for (std::uint32_t shift = 1; shift < gpus; ++shift) {
      for (std::uint32_t from = 0; from < gpus; ++from) {
        const std::uint32_t to = (from + shift) % gpus;
        const Index size = random.between(1, kShard - 1);
        const Range range{kShard * reads.size(), kShard * reads.size() + size};
        directory.overwrite(from, range);
        reads.push_back({to, range});
        sent[from] =
            std::max(sent[from], received[to]) + kLatency + static_cast<double>(size) / 200;
        received[to] = sent[from];
      }
    }
    const Schedule schedule = together(directory, reads);
    CHECK(schedule.is_flat());
    CHECK(schedule.finish_ns() <= std::ranges::max(received) + 1);
  }
}

// One replica for each tile of a grid, which reads the ghost cells around it.
Schedule halo(const Sizes& grid, Index side, std::uint32_t tiles_per_gpu = 1) {
  Sizes extents = grid;
  for (Index& extent : extents) extent *= side;
  Directory directory(Shape(extents, 8));
  std::vector<Request> reads;
  const Index tiles = std::reduce(grid.begin(), grid.end(), Index{1}, std::multiplies{});
  for (std::uint32_t number = 0; number < tiles; ++number) {
    Box tile;
    for (Index axis = grid.size(), rest = number; axis-- > 0; rest /= grid[axis]) {
      tile[axis] = {rest % grid[axis] * side, (rest % grid[axis] + 1) * side};
    }
    const Box window = intersection(tile.grown(2), directory.shape().whole());
    const Replica replica{.memory = gpu(number / tiles_per_gpu), .window = window, .valid = tile};
    reads.push_back({directory.add_replica(replica), window});
  }
  return together(directory, reads);
}

TEST_CASE("a halo takes one copy for each face, and one wave for each axis") {
  for (const Sizes& grid : {Sizes{7}, Sizes{5, 7}, Sizes{3, 4, 5}, Sizes{2, 3, 2, 2}}) {
    const Index tiles = std::reduce(grid.begin(), grid.end(), Index{1}, std::multiplies{});
    Index faces = 0;
    for (const Index count : grid) faces += 2 * tiles / count * (count - 1);
    for (const Schedule& schedule : {halo(grid, 16), halo(grid, 2000), halo(grid, 64, 8)}) {
      CHECK(schedule.size() == faces);
      CHECK(waves_of(schedule) == grid.size());
    }
  }
  CHECK(halo({5, 7}, 16).finish_ns() < 4.01 * kLatency);
}

TEST_CASE("under a cap, an all-gather goes up a line of neighbours and down again") {
  for (const Topology& topology : {Topology(ring(8)), Topology()}) {
    CHECK(all_gather(even(8, 1000), topology, {.max_copies = 14}).size() == 14);
    const Error error = error_of(ErrorCode::cap_exceeded, [&] {
      static_cast<void>(all_gather(even(8, 1000), topology, {.max_copies = 13}));
    });
    CHECK(error.least_copies == 14);
  }
}

TEST_CASE("pieces are as fine as the cap on copies allows, and the goal of copies cuts none") {
  const Schedule free = all_gather(all_on_one(9), {});
  const Schedule capped = all_gather(all_on_one(9), {}, {.max_copies = 100});
  const Schedule whole = all_gather(all_on_one(9), {}, {.goal = Goal::copies});
  CHECK(whole.size() == 8);
  CHECK(free.finish_ns() < capped.finish_ns());
  CHECK(capped.finish_ns() < whole.finish_ns() / 2);
}

}  // namespace
}  // namespace copyplan

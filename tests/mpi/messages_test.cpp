// What is sent, and from where.

#include <deque>

#include "copyplan/planner.hpp"
#include "copyplan/testing/generate.hpp"
#include "line.hpp"
#include "shared_gpu.hpp"

namespace copyplan {
namespace {

TEST_CASE("generated scenarios leave every byte right") {
  using testing::Kind;
  int relayed = 0;
  int in_rounds = 0;
  int strided = 0;
  int borrowed = 0;
  MockBackend local({.seed = static_cast<std::uint64_t>(my_rank())});
  SharedGpu shared(local);
  shared.may_offer = [](const Source& storage) { return storage.bytes % 5 != 0; };
  constexpr std::uint64_t kLittle = 4096;
  std::array backends{
      MpiBackend(MPI_COMM_WORLD, local),
      MpiBackend(MPI_COMM_WORLD, local, {.device_aware = true}),
      MpiBackend(MPI_COMM_WORLD, local, {.staging_bytes = kLittle, .share_memory = false}),
      MpiBackend(MPI_COMM_WORLD),
      MpiBackend(MPI_COMM_WORLD, {.staging_bytes = kLittle}),
      MpiBackend(MPI_COMM_WORLD, shared),
      MpiBackend(MPI_COMM_WORLD, shared, {.staging_bytes = kLittle})};
  for (std::uint64_t seed = 0; seed < 1400; ++seed) {
    CAPTURE(seed);
    const Kind kind = std::array{Kind::line, Kind::box, Kind::route, Kind::tensor}[seed % 4];
    const std::size_t backend = seed / 4 % backends.size();
    const bool host_only = backend == 3 || backend == 4;
    shared.card = seed % 3 == 0 ? 0 : my_rank();
    const Scenario scenario = testing::generate(
        seed, {.kind = kind, .max_replicas = 8, .scale = seed % 5 == 0 ? 4U : 1U});
    play(scenario, [&](std::size_t step, const Directory& before, const Schedule& schedule) {
      if (schedule.empty()) return;
      World world(before, local, host_only, backend >= 5 ? &shared : nullptr);
      world.scramble(seed * 100 + step);
      if (host_only) local.drain();
      world.expect(schedule);
      MpiExchange exchange = backends.at(backend).prepare(schedule, world.placements);
      exchange.start(world.stream, step % 2 == 0 ? Checks::all : Checks::none);
      exchange.wait();
      borrowed += shared.mappings;
      CHECK(world.is_right());
      relayed += !schedule.is_flat() && schedule.rounds() == 1;
      in_rounds += schedule.rounds() > 1;
      strided += std::ranges::any_of(schedule, [](const Copy& copy) { return copy.dims == 3; });
    });
  }
  CHECK(relayed >= 20);
  CHECK(in_rounds >= 20);
  CHECK(strided >= 20);
  CHECK(borrowed >= 5);
}

TEST_CASE("a pair of ranks exchanges one message a wave") {
  Line line;
  Schedule schedule;
  Index next = 0;
  const auto ranks = static_cast<ReplicaId>(rank_count());
  for (std::uint32_t round = 0; round < 3; ++round) {
    for (ReplicaId i = 0; i < 20 * ranks * ranks; ++i, next += 10) {
      const ReplicaId from = i % ranks;
      const ReplicaId to = i / ranks % ranks;
      if (from != to) schedule.add(Line::copy(from, to, {next, next + 7}, round));
    }
  }
  line.check_runs(schedule);
  CHECK(sent().size() == 3 * (ranks - 1));
  for (const Sent& message : sent()) CHECK(message.bytes == 20 * 7);
}

TEST_CASE("many arrays share one message for each pair of ranks, or keep within a bound") {
  constexpr Index kSide = 48;
  const auto ranks = static_cast<std::uint32_t>(rank_count());
  const auto part = [&](Index rank) {
    return Range{kSide * rank / ranks, kSide * (rank + 1) / ranks};
  };
  MockBackend local;
  std::deque<World> worlds;
  std::deque<Schedule> schedules;
  std::vector<MpiArray> arrays;
  for (Index tensor = 0; tensor < 40; ++tensor) {
    Directory directory(Shape({kSide, kSide}, 1 + tensor % 8));
    std::vector<Request> reads;
    for (std::uint32_t rank = 0; rank < ranks; ++rank) {
      const Box rows{part(rank), {0, kSide}};
      const Box columns{{0, kSide}, part(rank)};
      directory.add_replica({.memory = gpu(rank), .window = rows, .valid = rows});
      reads.push_back({directory.add_replica({.memory = gpu(rank), .window = columns}), columns});
    }
    arrays.push_back({schedules.emplace_back(Planner().plan_together(directory, reads)),
                      worlds.emplace_back(directory, local).placements});
  }
  const std::uint64_t replica_bytes = local.counters().allocated_bytes;
  for (const std::uint64_t bound : {1U << 20, 10'000U}) {
    for (std::size_t i = 0; i < worlds.size(); ++i) {
      worlds[i].scramble(bound + i);
      worlds[i].expect(schedules[i]);
    }
    local.drain();
    MpiBackend mpi(MPI_COMM_WORLD, local, {.staging_bytes = is_last_rank() ? bound : kNoCap});
    sent().clear();
    mpi.run_together(arrays);
    CHECK(std::ranges::all_of(worlds, &World::is_right));
    CHECK(local.counters().allocated_bytes - replica_bytes <= bound);
    CHECK((sent().size() == ranks - 1) == (bound == 1 << 20));
  }
  CHECK_REFUSED(invalid_argument, "staging_bytes",
                MpiBackend(MPI_COMM_WORLD, {.staging_bytes = is_last_rank() ? 100U : 9999U}));
}

TEST_CASE("messages that continue each other are unpacked by one copy") {
  Line line;
  Schedule schedule;
  for (ReplicaId from = 1; std::cmp_less(from, rank_count()); ++from) {
    schedule.add(Line::copy(from, 0, {Index{1024} * from, Index{1024} * (from + 1)}));
  }
  line.check_runs(schedule);
  CHECK(line.local.counters().copies == 1);
}

TEST_CASE("a block longer than the staging memory goes in pieces") {
  Line line(gpu, {.staging_bytes = 4096});
  line.check_runs(Line::relay());
  CHECK(sent().size() == (is_last_rank() ? 0 : Line::kLength / 1024));
}

TEST_CASE("ranks of one node check a run without a message or a reduction") {
  Line line;
  MpiExchange exchange = line.mpi.prepare(Line::relay(), line.world.placements);
  sent().clear();
  reductions() = 0;
  exchange.run();
  CHECK(sent().size() == (is_last_rank() ? 0 : 1));
  CHECK(reductions() == 0);
}

TEST_CASE("each rank may plan only its own reads") {
  const auto ranks = static_cast<std::uint32_t>(rank_count());
  Directory directory(Shape({20, Index{10} * ranks}, 4));
  for (std::uint32_t rank = 0; rank < ranks; ++rank) {
    const Box tile{{0, 20}, {Index{10} * rank, Index{10} * rank + 10}};
    const Box window = intersection(tile.grown(12), directory.shape().whole());
    directory.add_replica({.memory = gpu(rank), .window = window, .valid = tile});
  }
  const auto reads_of = [&](int rank) {
    const auto id = static_cast<ReplicaId>(rank);
    return directory.plan({id, directory.window(id)});
  };
  MockBackend local;
  World world(directory, local);
  MpiBackend mpi(MPI_COMM_WORLD, local);
  const auto prepare = [&](const Schedule& reads) {
    return mpi.prepare_own_reads(std::array{MpiArray{reads, world.placements}});
  };
  CHECK_REFUSED(invalid_argument, "of another rank", prepare(reads_of(0)));
  world.scramble(1);
  for (int rank = 0; rank < rank_count(); ++rank) world.expect(reads_of(rank));
  prepare(reads_of(my_rank())).run(world.stream);
  CHECK(world.is_right());
  if (my_rank() == 0)
    world.placements[1].layout = Layout(directory.shape(), directory.window(1), {999});
  CHECK_REFUSED(invalid_argument, "layout",
                prepare(my_rank() == 0 ? Schedule() : reads_of(my_rank())));
}

TEST_CASE("a rank's own reads may pass on within it what they fetch") {
  const auto ranks = static_cast<ReplicaId>(rank_count());
  Directory directory(Shape({Index{200} * ranks}, 1));
  for (ReplicaId id = 0; id < 2 * ranks; ++id) directory.add_replica({.memory = gpu(id)});
  const auto reads_of = [&](ReplicaId rank) {
    const Range range{Index{200} * rank, Index{200} * rank + 100};
    Schedule reads;
    reads.add(Line::copy((rank + 1) % ranks, rank, range));
    reads.add(Line::copy(rank, ranks + rank, range), std::array{0U});
    return reads;
  };
  MockBackend local;
  World world(directory, local);
  world.scramble(1);
  for (ReplicaId rank = 0; rank < ranks; ++rank) world.expect(reads_of(rank));
  const Schedule own = reads_of(static_cast<ReplicaId>(my_rank()));
  MpiBackend mpi(MPI_COMM_WORLD, local);
  mpi.prepare_own_reads(std::array{MpiArray{own, world.placements}}).run(world.stream);
  CHECK(world.is_right());
}

TEST_CASE("the topology has the communicator's nodes, at given or measured costs") {
  const Topology two = mpi_topology(std::array{0, 0, 2}, {.between_nodes = {7, 3}});
  CHECK(two.link(gpu(0), gpu(1)) == Link{gpu(0), gpu(1), 2500, 200});
  CHECK(two.link(host(0), gpu(1)) == Link{host(0), gpu(1), 2500, 20});
  CHECK(two.link(gpu(2), gpu(1)) == Link{gpu(2), gpu(1), 7, 3});
  CHECK(!two.link(gpu(3), gpu(1)));

  MpiBackend mpi(MPI_COMM_WORLD);
  CHECK(std::ranges::count(mpi.nodes(), 0) == rank_count());
  const MpiCosts costs = mpi.measure_costs();
  CHECK(costs.within_node.gb_per_s != MpiCosts().within_node.gb_per_s);
  CHECK(costs.between_nodes.gb_per_s == MpiCosts().between_nodes.gb_per_s);
  double first = mpi.topology(costs).link(host(0), host(1)).value_or(Link{}).gb_per_s;
  MPI_Bcast(&first, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  CHECK(first == costs.within_node.gb_per_s);
}

TEST_CASE("a contiguous message is staged only if MPI cannot reach it") {
  const auto is_staged = [](Line line) {
    line.check_runs(Line::relay());
    const bool has_staging = line.local.counters().allocations == 2;
    for (const Sent& message : sent()) {
      CHECK((message.data !=
             line.world.placements[static_cast<ReplicaId>(my_rank())].storage.data) == has_staging);
    }
    return has_staging;
  };
  CHECK(is_staged(Line(gpu)));
  CHECK(!is_staged(Line(gpu, {.device_aware = true})));
  CHECK(!is_staged(Line(host)));
}

TEST_CASE("long rows in host memory go as they lie, whatever the other end does") {
  for (const Memory receiver : {host(1), gpu(1)}) {
    Directory directory(Shape({4, 5, 400}, 4));
    directory.add_replica({.memory = host(0), .valid = directory.shape().whole()});
    directory.add_replica({.memory = receiver, .pitch = {1700, 9000}});
    const Schedule schedule = directory.plan({1, Box{{1, 4}, {1, 3}, {50, 350}}});
    MockBackend local;
    World world(directory, local);
    world.scramble(1);
    world.expect(schedule);
    MpiBackend(MPI_COMM_WORLD, local).run(schedule, world.placements, world.stream);
    CHECK(world.is_right());
    CHECK(local.counters().submissions == (receiver.is_gpu && my_rank() == 1 ? 1 : 0));
  }
}

TEST_CASE("prepared exchanges run again and again, in the staging memory that they have") {
  Line line;
  const std::array schedules{Line::relay({10, 20}), Line::relay(), Line::relay({5, 50})};
  std::vector<MpiExchange> exchanges;
  exchanges.reserve(schedules.size());
  for (const Schedule& schedule : schedules) {
    exchanges.push_back(line.mpi.prepare(schedule, line.world.placements));
  }
  CHECK(line.local.counters().allocations == 3);  // The replica, and two sizes of staging.
  line.local.inject([](Call call) { return call == Call::allocate ? Fault::now : Fault::none; });
  for (std::size_t i = 0; i < 12; ++i) {
    line.world.scramble(i);
    line.world.expect(schedules.at(i % 3));
    exchanges[i % 3].run(line.world.stream, i % 2 == 0 ? Checks::all : Checks::none);
    CHECK(line.world.is_right());
  }
}

}  // namespace
}  // namespace copyplan

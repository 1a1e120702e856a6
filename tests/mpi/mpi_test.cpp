// Every rank runs every case. None uses REQUIRE, which would leave the other ranks waiting.
#define DOCTEST_CONFIG_IMPLEMENT
#include "copyplan/testing/generate.hpp"
#include "mpi/communicator.hpp"
#include "support/checks.hpp"
#include "world.hpp"

using namespace copyplan;

namespace {
std::vector<mpi::Message> sent;
}

// MPI's profiling interface shows what is really sent.
extern "C" int MPI_Isend(const void* data, int count, MPI_Datatype type, int peer, int tag,
                         MPI_Comm communicator, MPI_Request* request) {
  sent.push_back({peer, const_cast<void*>(data), {static_cast<Index>(count)}});
  return PMPI_Isend(data, count, type, peer, tag, communicator, request);
}

namespace {

using Call = MockBackend::Call;
using Fault = MockBackend::Fault;

bool is_last_rank() { return my_rank() == rank_count() - 1; }
std::string on_last_rank() { return "on rank " + std::to_string(rank_count() - 1) + ": "; }

// Replica N is on rank N, and as large as the array.
struct Line {
  static constexpr Index kLength = 1 << 19;

  explicit Line(Memory (*memory)(std::uint32_t) = gpu, const MpiOptions& options = {})
      : world(make_directory(memory), local), mpi(MPI_COMM_WORLD, local, options) {}

  static Directory make_directory(Memory (*memory)(std::uint32_t)) {
    Directory directory(Shape({kLength}, 1));
    for (ReplicaId id = 0; std::cmp_less(id, rank_count()); ++id) {
      directory.add_replica({.memory = memory(id)});
    }
    return directory;
  }
  static Copy copy(ReplicaId from, ReplicaId to, Range range, std::uint32_t round = 0) {
    return {from, to, range, range.begin, range.begin, range.size(), 1, round};
  }
  // Hands a range on from the first rank to the last, a wave for each hop.
  static Schedule relay(Range range = {0, kLength}) {
    Schedule schedule;
    schedule.add(copy(0, 1, range));
    for (ReplicaId to = 2; std::cmp_less(to, rank_count()); ++to) {
      schedule.add(copy(to - 1, to, range), std::array{to - 2});
    }
    return schedule;
  }

  void check_runs(const Schedule& schedule) {
    world.scramble(1);
    world.expect(schedule);
    sent.clear();
    mpi.run(schedule, world.placements, world.stream);
    CHECK(world.is_right());
  }
  // Also checks that nothing is left over that would spoil the next schedule.
  void check_refused(const Schedule& schedule, std::span<const MpiPlacement> placements,
                     const std::string& words) {
    sent.clear();
    CHECK_REFUSED(invalid_argument, words, mpi.run(schedule, placements));
    CHECK(sent.empty());
    check_runs(relay());
  }

  MockBackend local;
  World world;
  MpiBackend mpi;
};

TEST_CASE("generated scenarios leave every byte right") {
  using testing::Kind;
  int relayed = 0;
  int in_rounds = 0;
  int strided = 0;
  MockBackend local({.seed = static_cast<std::uint64_t>(my_rank())});
  std::array backends{MpiBackend(MPI_COMM_WORLD, local),
                      MpiBackend(MPI_COMM_WORLD, local, {.device_aware = true}),
                      MpiBackend(MPI_COMM_WORLD)};
  for (std::uint64_t seed = 0; seed < 1800; ++seed) {
    CAPTURE(seed);
    const Kind kind = std::array{Kind::line, Kind::box, Kind::route}[seed % 3];
    const std::size_t backend = seed / 3 % 3;
    const bool host_only = backend == 2;
    const Scenario scenario = testing::generate(
        seed, {.kind = kind, .max_replicas = 8, .scale = seed % 10 == 0 ? 4U : 1U});
    play(scenario, [&](std::size_t step, const Directory& before, const Schedule& schedule) {
      if (schedule.empty()) return;
      World world(before, local, host_only);
      world.scramble(seed * 100 + step);
      if (host_only) local.drain();
      world.expect(schedule);
      backends.at(backend).run(schedule, world.placements, world.stream);
      CHECK(world.is_right());
      relayed += !schedule.is_flat() && schedule.rounds() == 1;
      in_rounds += schedule.rounds() > 1;
      strided += std::ranges::any_of(schedule, [](const Copy& copy) { return copy.dims == 3; });
    });
  }
  CHECK(relayed >= 20);
  CHECK(in_rounds >= 20);
  CHECK(strided >= 20);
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
  CHECK(sent.size() == 3 * (ranks - 1));
  for (const mpi::Message& message : sent) CHECK(message.extent.width == 20 * 7);
}

TEST_CASE("a large message is packed right without a local backend, in whole lines or not") {
  Line line(host);
  line.mpi = MpiBackend(MPI_COMM_WORLD);
  Schedule schedule;
  for (Index i = 0; i < 1000; ++i) {
    const Index bytes = i % 10 == 0 ? 32 : 256;
    schedule.add(Line::copy(0, 1, {i * 301, i * 301 + bytes}));
  }
  MpiExchange exchange = line.mpi.prepare(schedule, line.world.placements);
  for (std::uint64_t run = 0; run < 4; ++run) {  // Enough for both ways of packing to be tried.
    line.world.scramble(run);
    line.local.drain();
    line.world.expect(schedule);
    exchange.run();
    CHECK(line.world.is_right());
  }
}

TEST_CASE("a contiguous message is staged only if MPI cannot reach it") {
  const auto is_staged = [](Line line) {
    line.check_runs(Line::relay());
    const bool has_staging = line.local.counters().allocations == 2;
    for (const mpi::Message& message : sent) {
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

TEST_CASE("ranks that disagree all get an error") {
  Line line;
  const Schedule usual = Line::relay({0, 100});
  std::vector<MpiPlacement> placements = line.world.placements;
  line.check_runs({});
  line.check_refused(is_last_rank() ? Schedule() : usual, placements, "disagree");
  line.check_refused(is_last_rank() ? usual : Schedule(), placements, "disagree");
  line.check_refused(is_last_rank() ? Line::relay({1, 101}) : usual, placements, "disagree");
  if (is_last_rank()) placements[0].layout = Layout(Shape({Line::kLength}, 2));
  line.check_refused(usual, placements, "disagree");
  placements = line.world.placements;
  if (my_rank() == 0) placements[1].rank = (placements[1].rank + 1) % rank_count();
  line.check_refused({}, placements, "disagree");

  MpiExchange first = line.mpi.prepare(usual, line.world.placements);
  MpiExchange second = line.mpi.prepare({}, line.world.placements);
  CHECK_REFUSED(invalid_argument, "disagree", (is_last_rank() ? first : second).run());
  CHECK_REFUSED(invalid_argument, "disagree",
                is_last_rank() ? first.run() : line.mpi.run(usual, line.world.placements));
  line.check_runs(usual);
}

TEST_CASE("one rank's bad arguments are every rank's error") {
  Line line;
  const auto check = [&](const std::string& words, auto spoil) {
    std::vector<MpiPlacement> placements = line.world.placements;
    if (is_last_rank()) spoil(placements);
    line.check_refused(Line::relay(), placements, on_last_rank() + words);
  };
  check("replica 0 has no storage", [](auto& list) { list.clear(); });
  check("replica", [](auto& list) { list.back().storage = {}; });
  check("the 9 bytes", [](auto& list) { list.back().storage.bytes = 9; });
  check("replica 0 is on rank 99", [](auto& list) { list[0].rank = 99; });
  check("replica 0 is on rank -1", [](auto& list) { list[0].rank = -1; });

  CHECK_REFUSED(invalid_argument, "null", MpiBackend(MPI_COMM_NULL));
  CHECK_REFUSED(unsupported, "needs a local backend",
                MpiBackend(MPI_COMM_WORLD).run(Line::relay(), line.world.placements));
  MpiBackend misled(MPI_COMM_WORLD, line.local, {.staging = is_last_rank() ? gpu(0) : host()});
  CHECK_REFUSED(invalid_argument, "not in gpu0", misled.run({}, {}));
}

TEST_CASE("a rank without room for staging fails all") {
  Line line;
  if (is_last_rank()) line.local.inject([](Call) { return Fault::now; });
  CHECK_REFUSED(out_of_memory, on_last_rank(), line.mpi.run(Line::relay(), line.world.placements));
}

TEST_CASE("a copy that fails leaves no rank waiting") {
  for (const Fault fault : {Fault::now, Fault::later}) {
    for (const int culprit : {0, rank_count() - 1}) {
      Line line;
      MpiExchange exchange = line.mpi.prepare(Line::relay(), line.world.placements);
      line.local.inject([&](Call call) {
        return call == Call::submit && my_rank() == culprit ? fault : Fault::none;
      });
      CHECK_REFUSED(backend_failure, "on rank " + std::to_string(culprit) + ": an injected",
                    exchange.run());
      if (my_rank() < culprit) {
        CHECK_NOTHROW(exchange.run({}, Checks::none));
      } else {
        CHECK_REFUSED(backend_failure, my_rank() == culprit ? "injected" : "could not send",
                      exchange.run({}, Checks::none));
      }
      line.local.inject({});
      line.check_runs(Line::relay());
    }
  }
}

TEST_CASE("a message may have more bytes than an int counts") {
  for (const MPI_Count bytes : {(1LL << 31) - 1, 1LL << 31, (5LL << 30) + 3}) {
    const mpi::Envelope size({.extent = {static_cast<Index>(bytes)}});
    MPI_Count each = 0;
    MPI_Count first = 0;
    MPI_Count extent = 0;
    MPI_Type_size_x(size.type, &each);
    MPI_Type_get_true_extent_x(size.type, &first, &extent);
    CHECK(each * size.count == bytes);
    CHECK(first == 0);
    CHECK(extent == each);
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int status = doctest::Context(argc, argv).run();
  MPI_Finalize();
  return status;
}

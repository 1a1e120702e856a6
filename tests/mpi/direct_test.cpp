// Copies straight from another rank's device memory.

#include "copyplan/planner.hpp"
#include "line.hpp"
#include "shared_gpu.hpp"

namespace copyplan {
namespace {

// Every rank holds rows of a matrix, and reads columns of it. Each has a card of its own.
struct Transposition {
  explicit Transposition(Index side = 48, const MpiOptions& options = {})
      : directory(Shape({side, side}, 64)), mpi(MPI_COMM_WORLD, shared, options) {
    const auto ranks = static_cast<std::uint32_t>(rank_count());
    std::vector<Request> reads;
    for (std::uint32_t rank = 0; rank < ranks; ++rank) {
      const Range part{side * rank / ranks, side * (rank + 1) / ranks};
      const Box rows{part, {0, side}};
      const Box columns{{0, side}, part};
      directory.add_replica({.memory = gpu(rank), .window = rows, .valid = rows});
      reads.push_back({directory.add_replica({.memory = gpu(rank), .window = columns}), columns});
    }
    schedule = Planner().plan_together(directory, reads);
    shared.card = my_rank();
    allocate();
  }

  void allocate() { world = std::make_unique<World>(directory, queues, false, &shared); }
  MpiExchange prepare() { return mpi.prepare(schedule, world->placements); }
  // Returns how many messages had more than a word.
  std::ptrdiff_t check_runs(MpiExchange& exchange) {
    world->scramble(++seed);
    world->expect(schedule);
    sent().clear();
    exchange.run(world->stream);
    CHECK(world->is_right());
    return std::ranges::count_if(sent(), [](const Sent& message) { return message.bytes > 1; });
  }

  MockBackend queues;
  SharedGpu shared{queues};
  Directory directory;
  Schedule schedule;
  MpiBackend mpi;
  std::unique_ptr<World> world;
  std::uint64_t seed = 0;
};

TEST_CASE("a rank reads all its peers' memory, and its own, in one submission") {
  Transposition job;
  {
    MpiExchange exchange = job.prepare();
    for (int run = 1; run <= 3; ++run) {
      CHECK(job.check_runs(exchange) == 0);
      CHECK(job.shared.submissions == run);
    }
    CHECK(job.shared.mappings == rank_count() - 1);
  }
  CHECK(job.shared.mappings == 0);
}

TEST_CASE("memory that cannot be shared is staged, pair by pair") {
  Transposition job;
  int staged = 0;
  SUBCASE("where a sender cannot offer it") {
    job.shared.may_offer = [](const Source&) { return !is_last_rank(); };
    staged = is_last_rank() ? rank_count() - 1 : 0;
  }
  SUBCASE("where a receiver cannot map it") {
    job.shared.sees_others = !is_last_rank();
    staged = is_last_rank() ? 0 : 1;
  }
  SUBCASE("where one rank forbids it") {
    job.mpi = MpiBackend(MPI_COMM_WORLD, job.shared, {.share_memory = !is_last_rank()});
    staged = rank_count() - 1;
  }
  MpiExchange exchange = job.prepare();
  CHECK(job.check_runs(exchange) == staged);
}

TEST_CASE("ranks that share a card stage a small exchange without kernels, but not a large one") {
  for (const Index side : {48U, 240U}) {
    Transposition job(side);
    job.shared.card = 0;
    MpiExchange exchange = job.prepare();
    CHECK(job.check_runs(exchange) == (side == 48 ? rank_count() : 0));
    CHECK(job.shared.was_asked_for_no_kernels == (side == 48));
  }
}

TEST_CASE("no rank reads memory that its owner has freed") {
  Transposition job;
  MpiExchange stale = job.prepare();
  job.check_runs(stale);
  if (is_last_rank()) job.allocate();
  job.shared.submissions = 0;
  CHECK_REFUSED(invalid_argument, on_last_rank() + "storage of the exchange", stale.run());
  CHECK(job.shared.submissions == 0);
  MpiExchange fresh = job.prepare();
  CHECK(job.check_runs(fresh) == 0);
}

}  // namespace
}  // namespace copyplan

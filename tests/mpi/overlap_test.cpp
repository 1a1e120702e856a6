// Runs that go on beside other work.

#include "line.hpp"

namespace copyplan {
namespace {

TEST_CASE("start waits for no rank, and the run for none of the stream's later work") {
  Line line;
  MpiExchange exchange = line.mpi.prepare(Line::relay(), line.world.placements);
  line.world.scramble(1);
  line.world.expect(Line::relay());
  if (my_rank() != 0) {
    exchange.start(line.world.stream);
    CHECK(!exchange.ready());
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (my_rank() == 0) exchange.start(line.world.stream);
  line.local.launch(line.world.stream, [] { throw std::runtime_error("the interior's kernel"); });
  while (!exchange.ready()) {
  }
  CHECK_NOTHROW(exchange.wait());
  CHECK(line.world.is_right());
  CHECK_THROWS(line.local.synchronize(line.world.stream));
}

TEST_CASE("a message waits for the bytes that it passes on, and not for its wave") {
  if (rank_count() < 3) {
    MESSAGE("skipped: it takes three ranks");
    return;
  }
  // Rank 1 passes on what it gets from rank 0. Rank 2, which also sends to it, comes late.
  Line line;
  Schedule schedule;
  schedule.add(Line::copy(2, 1, {100, 200}));
  schedule.add(Line::copy(0, 1, {0, 100}));
  schedule.add(Line::copy(1, 2, {0, 100}), std::array{1U});
  line.world.scramble(1);
  line.world.expect(schedule);
  MpiExchange exchange = line.mpi.prepare(schedule, line.world.placements);
  sent().clear();
  if (my_rank() != 2) exchange.start(line.world.stream);
  while (my_rank() < 2 && sent().empty()) static_cast<void>(exchange.ready());
  MPI_Barrier(MPI_COMM_WORLD);
  if (my_rank() == 2) exchange.start(line.world.stream);
  exchange.wait();
  CHECK(line.world.is_right());
}

TEST_CASE("another call, or its destruction, finishes a run that was started") {
  Line line;
  const std::array schedules{Line::relay({0, 100}), Line::relay({50, 5000})};
  MpiExchange first = line.mpi.prepare(schedules[0], line.world.placements);
  MpiExchange second = line.mpi.prepare(schedules[1], line.world.placements);
  line.world.scramble(1);
  for (const Schedule& schedule : schedules) line.world.expect(schedule);
  first.start(line.world.stream);
  second.start(line.world.stream);
  CHECK(first.ready());
  second = std::move(first);
  CHECK(line.world.is_right());

  // Its error waits for its own `wait`.
  line.local.inject([](Call call) { return call == Call::submit ? Fault::later : Fault::none; });
  second.start();
  CHECK_NOTHROW(line.mpi.run({}, {}));
  CHECK_REFUSED(backend_failure, "on rank 0: an injected", second.wait());
  CHECK_NOTHROW(second.wait());
}

}  // namespace
}  // namespace copyplan

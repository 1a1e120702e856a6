// No error leaves a rank waiting, or a message behind.

#include "line.hpp"

namespace copyplan {
namespace {

TEST_CASE("ranks that disagree all get an error") {
  MpiOptions options;
  SUBCASE("on one node") {}
  SUBCASE("as on several") { options.share_memory = false; }
  Line line(gpu, options);
  const Schedule usual = Line::relay({0, 100});
  std::vector<MpiPlacement> placements = line.world.placements;
  line.check_runs({});
  line.check_refused(is_last_rank() ? Schedule() : usual, placements, "disagree");
  line.check_refused(is_last_rank() ? usual : Schedule(), placements, "disagree");
  line.check_refused(is_last_rank() ? Line::relay({1, 101}) : usual, placements, "disagree");
  if (is_last_rank()) placements[0].layout = Layout(Shape({Line::kLength}, 2));
  line.check_refused({}, placements, "disagree");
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

TEST_CASE("a rank in another exchange takes none of its bytes, and leaves none for later") {
  for (const bool share_memory : {true, false}) {
    for (const Index bytes : {Index{8}, Line::kLength / 2}) {  // MPI sends the first at once.
      Line line(host);
      line.mpi = MpiBackend(MPI_COMM_WORLD, {.share_memory = share_memory});
      const Schedule usual = Line::relay({0, bytes});
      MpiExchange first = line.mpi.prepare(usual, line.world.placements);
      MpiExchange second = line.mpi.prepare(Line::relay({bytes, 2 * bytes}), line.world.placements);
      for (const int odd_one : {0, rank_count() - 1}) {
        line.world.scramble(1);
        line.local.drain();
        CHECK_REFUSED(invalid_argument, "disagree", (my_rank() == odd_one ? second : first).run());
        if (is_last_rank()) CHECK(line.world.is_right());
        line.world.scramble(2);
        line.local.drain();
        line.world.expect(usual);
        first.run();
        CHECK(line.world.is_right());
      }
    }
  }
}

TEST_CASE("one rank's bad arguments are every rank's error") {
  Line line;
  const auto check = [&](const std::string& words, auto spoil) {
    std::vector<MpiPlacement> placements = line.world.placements;
    if (is_last_rank()) spoil(placements);
    line.check_refused(Line::relay(), placements, on_last_rank() + words);
  };
  check("replica 1 has no storage", [](auto& list) { list.clear(); });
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

}  // namespace
}  // namespace copyplan

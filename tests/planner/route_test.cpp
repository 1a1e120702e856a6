#include "copyplan/planner.hpp"
#include "support/checks.hpp"
#include "support/networks.hpp"

namespace copyplan {
namespace {

constexpr Index kGiB = Index{1} << 30;

// Replica 0 is on the host, and replica i + 1 on GPU i.
Directory cluster(std::uint32_t gpus, const Topology& topology, Index size = 1000) {
  Directory directory(Shape({size}, 1), topology);
  directory.add_replica({.name = "host"});
  for (std::uint32_t i = 0; i < gpus; ++i) directory.add_replica({.memory = gpu(i)});
  return directory;
}

std::vector<Request> all_read(const Directory& directory, ReplicaId first) {
  std::vector<Request> reads;
  for (ReplicaId id = first; id < directory.replicas().size(); ++id)
    reads.push_back({id, directory.shape().whole()});
  return reads;
}

TEST_CASE("a relayed range is fetched once, however many need it") {
  Directory directory = cluster(3, Topology(star(3)));
  directory.overwrite(1, {0, 1000});
  const Schedule schedule = together(directory, {{2, {0, 600}}, {3, {300, 1000}}});
  REQUIRE(schedule.size() == 3);
  CHECK(schedule[0] == Copy{1, 0, {0, 1000}, 0, 0, 1000});
  CHECK(schedule.after(0).empty());
  CHECK(schedule.after(1)[0] == 0);
  CHECK(schedule.after(2)[0] == 0);
  directory.commit(schedule);
  CHECK(directory.holds(0, {0, 1000}));
}

TEST_CASE("what the relay holds and what it fetches go on in one copy") {
  Directory directory = cluster(2, Topology(star(2)));
  directory.overwrite(0, {0, 1000});
  directory.overwrite(1, {400, 600});
  const Schedule schedule = directory.plan({2, {0, 1000}});
  CHECK(schedule.size() == 2);
  CHECK(schedule.bytes() == 1200);
}

TEST_CASE("a relay takes the cheapest way among the windows that cover it") {
  const std::vector<Link> links{{gpu(0), host(), 10, 1},   {host(), gpu(1), 10, 1},
                                {gpu(0), gpu(2), 10, 100}, {gpu(2), gpu(1), 10, 100},
                                {gpu(0), gpu(3), 1, 999},  {gpu(3), gpu(4), 1, 999},
                                {gpu(4), gpu(1), 1, 999}};
  Directory directory = cluster(5, Topology(links));
  directory.resize(3, {0, 500});
  directory.overwrite(1, {0, 1000});
  const Schedule fewest_bytes = directory.plan({2, {0, 1000}});
  CHECK(fewest_bytes.bytes() == 2000);
  CHECK(fewest_bytes.cost_ns() == doctest::Approx(40 + 1000 + 10));
  const Schedule fastest = directory.plan({2, {0, 1000}}, {.goal = Goal::time});
  CHECK(fastest.bytes() == 3000);
  CHECK(fastest.size() == 3);
}

TEST_CASE("the goal of time goes around a slow link, where that costs less") {
  std::vector<Link> links = ring(4);
  links.push_back({gpu(0), gpu(2), 2500, 1});
  Directory directory = cluster(4, Topology(links), kGiB);
  directory.overwrite(1, {0, kGiB});
  const Request all{3, {0, kGiB}};
  const Schedule relayed = directory.plan(all, {.goal = Goal::time});
  CHECK(relayed.cost_ns() == doctest::Approx(2 * (2500 + kGiB / 50.0)));
  CHECK(!relayed.optimal());
  CHECK(!verify(directory, all, {.goal = Goal::time}, relayed));
  CHECK(directory.plan(all).size() == 1);
  CHECK(directory.plan(all, {.goal = Goal::time, .max_copies = 1}).size() == 1);
  CHECK(directory.plan(all, {.goal = Goal::time, .sources = {{1}}}).size() == 1);
  CHECK(directory.plan({3, {0, 100}}, {.goal = Goal::time}).size() == 1);
  const std::vector<Request> reads{all, {4, {0, 1}}};
  CHECK(together(directory, reads, {.goal = Goal::time}).finish_ns() < 1.2 * kGiB / 50);
}

TEST_CASE("only the listed sources are read, as holders, relays or readers") {
  Directory directory = cluster(3, {}, kGiB);
  directory.overwrite(0, {0, kGiB});
  directory.mark_valid(1, {0, kGiB});
  const Request all{2, {0, kGiB}};
  CHECK(directory.plan(all)[0].from == 1);
  CHECK(directory.plan(all, {.sources = {{0}}})[0].from == 0);
  for (const Copy& copy : together(directory, all_read(directory, 2), {.sources = {{0, 0}}})) {
    CHECK(copy.from == 0);
  }
  CHECK_REFUSED(no_route, "none of them is among the sources",
                directory.plan(all, {.sources = {{3}}}));
  CHECK_REFUSED(invalid_argument, "no replica 9", directory.plan(all, {.sources = {{9}}}));
  const Options none{.sources = std::vector<ReplicaId>()};
  CHECK(directory.plan({1, {0, kGiB}}, none).empty());
  CHECK(verify(directory, all, none, directory.plan(all))->rule == Rule::link);

  Directory staged = cluster(2, Topology(star(2)));
  staged.overwrite(1, {0, 1000});
  CHECK(staged.plan({2, {0, 1000}}, {.sources = {{0, 1}}}).size() == 2);
  CHECK_REFUSED(no_route, "among the sources", staged.plan({2, {0, 1000}}, {.sources = {{1}}}));
}

TEST_CASE("the pieces of a relayed bridge are trimmed at every hop") {
  Directory directory = cluster(2, Topology(star(2)));
  directory.overwrite(1, {0, 1000});
  directory.mark_valid(2, {{90, 120}, {190, 200}, {210, 220}, {250, 1000}});
  const Schedule schedule =
      directory.plan({2, {0, 1000}}, {.goal = Goal::copies, .max_copy_bytes = 100});
  CHECK(schedule.size() == 6);
  for (const Copy& copy : schedule) {
    const auto [begin, end] = copy.range[0];
    CHECK(!directory.holds(2, {begin, begin + 1}));
    CHECK(!directory.holds(2, {end - 1, end}));
  }
}

TEST_CASE("no_route says what would fix it") {
  Directory directory = cluster(2, Topology(star(2)));
  directory.resize(0, {0, 700});
  directory.overwrite(1, {0, 1000});
  const Error error =
      error_of(ErrorCode::no_route, [&] { static_cast<void>(directory.plan({2, {0, 1000}})); });
  CHECK(error.range == Box(700, 1000));
  CHECK(mentions(error.what(), "add a link from gpu0 to gpu1, or a staging replica in host"));
  CHECK(error_of(ErrorCode::no_route, [&] {
          static_cast<void>(directory.plan({1, {0, 1000}, Operation::evict}));
        }).range == Box(700, 1000));

  Directory one_way = cluster(1, Topology({Topology::default_link(host(), gpu(0))}));
  one_way.overwrite(1, {0, 10});
  CHECK_REFUSED(no_route, "add a link from gpu0 to host", one_way.plan({0, {0, 10}}));
  CHECK_REFUSED(uninitialized, "[10, 20)", one_way.plan({0, {0, 20}}));
}

TEST_CASE("a cap makes relays bridge too") {
  Directory directory = cluster(2, Topology(star(2)));
  directory.overwrite(1, {0, 1000});
  directory.mark_valid(2, {{100, 110}, {500, 600}});
  CHECK(directory.plan({2, {0, 1000}}).size() == 6);
  CHECK(directory.plan({2, {0, 1000}}, {.max_copies = 4}).bytes() == 1800);
  CHECK(directory.plan({2, {0, 1000}}, {.max_ranges = 2}).size() == 2);
  CHECK(error_of(ErrorCode::cap_exceeded, [&] {
          static_cast<void>(directory.plan({2, {0, 1000}}, {.max_copies = 1}));
        }).least_copies == 2);
}

TEST_CASE("a broadcast is a tree, and with pieces a pipeline") {
  constexpr double kUpload = kGiB / 50.0;
  constexpr double kPeer = kGiB / 200.0;
  Directory directory = cluster(8, {}, kGiB);
  directory.overwrite(0, {0, kGiB});
  CHECK(together(directory, all_read(directory, 1)).finish_ns() < 1.01 * (kUpload + 3 * kPeer));
  CHECK(together(directory, all_read(directory, 1), {.max_copy_bytes = kGiB / 64}).finish_ns() <
        1.05 * kUpload);
  directory.overwrite(1, {0, kGiB});
  CHECK(together(directory, all_read(directory, 2)).finish_ns() < 3.01 * kPeer);
  CHECK(together(directory, all_read(directory, 2), {.max_copy_bytes = kGiB / 64}).finish_ns() <
        1.2 * kPeer);
}

TEST_CASE("pieces are pipelined through a relay") {
  Directory directory = cluster(2, Topology(star(2)), kGiB);
  directory.overwrite(1, {0, kGiB});
  const Schedule schedule = directory.plan({2, {0, kGiB}}, {.max_copy_bytes = kGiB / 32});
  CHECK(schedule.size() == 64);
  CHECK(schedule.finish_ns() < 0.53 * schedule.cost_ns());
}

TEST_CASE("reads spread over the holders, and an exchange keeps every memory busy") {
  Directory directory = cluster(6, {}, kGiB);
  directory.mark_valid(1, {0, kGiB});
  directory.mark_valid(2, {0, kGiB});
  std::vector<Request> reads;
  for (ReplicaId i = 0; i < 4; ++i) reads.push_back({3 + i, {i * kGiB / 4, (i + 1) * kGiB / 4}});
  const Schedule spread = together(directory, reads);
  CHECK(spread.finish_ns() == doctest::Approx(spread.cost_ns() / 2));

  reads.clear();
  for (ReplicaId from = 1; from <= 6; ++from) {
    directory.overwrite(from, {from * 6'000'000, (from + 1) * 6'000'000});
    for (ReplicaId to = 1; to <= 6; ++to) {
      reads.push_back(
          {to, {from * 6'000'000 + (to - 1) * 1'000'000, from * 6'000'000 + to * 1'000'000}});
    }
  }
  const Schedule exchange = together(directory, reads);
  CHECK(exchange.finish_ns() == doctest::Approx(exchange.cost_ns() / 6));
}

TEST_CASE("1,024 replicas read together") {
  Directory directory = cluster(1023, {});
  directory.overwrite(700, {0, 1000});
  const Schedule schedule = together(directory, all_read(directory, 1));
  CHECK(schedule.size() == 1022);
  CHECK(schedule.finish_ns() == doctest::Approx(10 * 2505));
  directory.commit(schedule);
  CHECK(directory.holders({0, 1000}).size() == 1023);
  CHECK(together(directory, {}).empty());
}

}  // namespace
}  // namespace copyplan

#pragma once

#include "support/checks.hpp"
#include "world.hpp"

// Every rank runs every case. None uses REQUIRE, which would leave the other ranks waiting.

namespace copyplan {

/// What MPI's profiling interface has shown of this rank's sends.
struct Sent {
  int peer = 0;
  const void* data = nullptr;
  Index bytes = 0;
};
std::vector<Sent>& sent();
/// How many reductions of any kind this rank has begun.
int& reductions();

using Call = MockBackend::Call;
using Fault = MockBackend::Fault;

inline bool is_last_rank() { return my_rank() == rank_count() - 1; }
inline std::string on_last_rank() { return "on rank " + std::to_string(rank_count() - 1) + ": "; }

/// Replica N is on rank N, and as large as the array.
struct Line {
  static constexpr Index kLength = 1 << 16;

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
    sent().clear();
    mpi.run(schedule, world.placements, world.stream);
    CHECK(world.is_right());
  }
  // Also checks that nothing is left over that would spoil the next schedule.
  void check_refused(const Schedule& schedule, std::span<const MpiPlacement> placements,
                     const std::string& words) {
    sent().clear();
    CHECK_REFUSED(invalid_argument, words, mpi.run(schedule, placements));
    CHECK(sent().empty());
    check_runs(relay());
  }

  MockBackend local;
  World world;
  MpiBackend mpi;
};

}  // namespace copyplan

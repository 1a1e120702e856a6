// Races the planner against greedy planners on Boost.ICL. docs/performance.md has the method.

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <random>

#include "copyplan/planner.hpp"
#include "planner/baselines.hpp"
#include "report.hpp"

namespace copyplan::bench {
namespace {

constexpr unsigned kReplicas = 4;

// Ours, through the public interface, with the exact optimiser.
class Ours {
 public:
  Ours(const Shape& shape, bool with_host) : directory_(shape) {
    for (unsigned i = 0; i < kReplicas; ++i) {
      directory_.add_replica({.memory = with_host && i == 0 ? host() : gpu(i)});
    }
    directory_.overwrite(0, shape.whole());
  }

  void write(unsigned replica, const auto& range) { directory_.overwrite(replica, range); }
  void plan(unsigned replica, const auto& range) {
    planner_.plan(directory_, {replica, range}, options_, schedule_);
  }
  Index read(unsigned replica, Range range) { return commit(replica, range).bytes(); }
  std::size_t read(unsigned replica, const Box& box) { return commit(replica, box).size(); }

 private:
  const Schedule& commit(unsigned replica, const auto& range) {
    plan(replica, range);
    directory_.commit(schedule_);
    return schedule_;
  }

  Directory directory_;
  Planner planner_;
  Options options_;
  Schedule schedule_;
};

struct Times {
  double step_ns = 0;
  double whole_ns = 0;
  std::uint64_t count = 0;  // Elements moved, or copies in a sweep.
};

// A heap that an earlier case has scrambled slows a map of nodes tenfold.
template <class Work>
Times in_own_process(Work work) {
  std::array<int, 2> ends{};
  Times times;
  if (pipe(ends.data()) != 0) throw std::system_error(errno, std::generic_category());
  const pid_t child = fork();
  if (child == 0) {
    times = work();
    _exit(write(ends[1], &times, sizeof(times)) < 0 ? 1 : 0);
  }
  close(ends[1]);
  const bool got = read(ends[0], &times, sizeof(times)) == sizeof(times);
  close(ends[0]);
  waitpid(child, nullptr, 0);
  if (!got) throw std::runtime_error("a case did not finish");
  return times;
}

// The two sides take turns. Returns the baseline's medians and ours.
std::array<Times, 2> race(const auto& baseline, const auto& ours) {
  constexpr std::size_t kRounds = 5;
  std::array<Times, 2> result;
  std::array<std::vector<double>, 2> steps;
  std::array<std::vector<double>, 2> wholes;
  for (std::size_t turn = 0; turn < 2 * kRounds; ++turn) {
    const std::size_t side = turn % 2;
    Times times = side == 0 ? in_own_process(baseline) : in_own_process(ours);
    steps.at(side).push_back(times.step_ns);
    wholes.at(side).push_back(times.whole_ns);
    result.at(side) = {median(steps.at(side)), median(wholes.at(side)), times.count};
  }
  return result;
}

// Each step writes 1,500 elements on one replica and reads 8,000 on another. Then the aged
// structure plans the whole array.
Times run_trace(auto&& tracker, Index fragments) {
  constexpr Index kSteps = 200'000;
  const Index size = fragments * 1000;
  std::mt19937_64 random(1);
  const auto replica = [&] { return static_cast<unsigned>(random() % kReplicas); };
  for (Index i = 0; i < fragments; ++i)
    tracker.write(i % kReplicas, Range{i * 1000, i * 1000 + 1000});
  Times times;
  times.step_ns = nanoseconds_of([&] {
                    for (Index i = 0; i < kSteps; ++i) {
                      const Index written = random() % (size - 1500);
                      const Index read = random() % (size - 8000);
                      tracker.write(replica(), Range{written, written + 1500});
                      times.count += tracker.read(replica(), Range{read, read + 8000});
                    }
                  }) /
                  kSteps;
  const Index sweeps = std::max<Index>(3, 2'000'000 / fragments);
  const auto sweep = [&](Index count) {
    for (Index i = 0; i < count; ++i) tracker.plan(i % kReplicas, Range{0, size});
  };
  sweep(kReplicas);  // Both sides grow their lists first.
  times.whole_ns = nanoseconds_of([&] { sweep(sweeps); }) / static_cast<double>(sweeps * fragments);
  return times;
}

// Every tile is written, and then read with a halo of one element.
Times run_halo(auto&& tracker, const Shape& shape, Index edge) {
  const Index side = shape.whole()[0].end / edge;
  std::vector<std::tuple<unsigned, Box, Box>> tiles;
  for (Index i = 0; i < side * side * (shape.rank() == 3 ? side : 1); ++i) {
    Box own;
    Index owner = 0;
    for (Index axis = shape.rank(), rest = i; axis-- > 0; rest /= side) {
      own[axis] = {rest % side * edge, (rest % side + 1) * edge};
      owner += (axis + 1) * (rest % side);
    }
    tiles.emplace_back(owner % kReplicas, own, intersection(own.grown(1), shape.whole()));
  }
  Times times;
  std::vector<double> sweeps(1001);
  for (double& ns : sweeps) {
    ns = nanoseconds_of([&] {
      times.count = 0;
      for (const auto& [owner, own, halo] : tiles) tracker.write(owner, own);
      for (const auto& [owner, own, halo] : tiles) times.count += tracker.read(owner, halo);
    });
  }
  times.step_ns = median(sweeps) / static_cast<double>(tiles.size());
  return times;
}

template <std::size_t Rank>
void race_halo(Report& report, Index side, Index edge) {
  const std::string name = fmt::format("halo, {} tiles", fmt::join(std::vector(Rank, side), "x"));
  if (!report.wants(name)) return;
  const Shape shape(std::vector(Rank, side * edge), 8);
  const auto [icl, ours] = race([&] { return run_halo(NestedMaskMap<Rank>(), shape, edge); },
                                [&] { return run_halo(Ours(shape, false), shape, edge); });
  report.add({name, "halo", "nested ICL", icl.step_ns, ours.step_ns,
              fmt::format("a tile; {} copies against {}", ours.count, icl.count)});
}

void run(Report& report) {
  for (const Index fragments : {10U, 1000U, 100'000U, 1'000'000U}) {
    const std::string name = fmt::format("{} fragments", fragments);
    if (!report.wants(name)) continue;
    const auto [icl, ours] =
        race([&] { return run_trace(MaskMap(fragments * 1000), fragments); },
             [&] { return run_trace(Ours(Shape({fragments * 1000}, 1), true), fragments); });
    if (icl.count != ours.count) throw std::runtime_error("the two sides moved different bytes");
    const bool is_large = fragments >= 100'000;
    report.add({"step, " + name, is_large ? "step-large" : "step-small", "ICL map", icl.step_ns,
                ours.step_ns});
    if (is_large)
      report.add({"whole array, " + name, "whole-array", "ICL map", icl.whole_ns, ours.whole_ns,
                  "a fragment"});
  }
  race_halo<2>(report, 4, 256);
  race_halo<2>(report, 16, 256);
  race_halo<3>(report, 4, 64);
}

}  // namespace
}  // namespace copyplan::bench

int main(int argc, char** argv) {
  return copyplan::bench::guarded_main(
      copyplan::bench::run, "The planner against greedy planners on Boost.ICL", argc, argv);
}

// Times one step, an overwrite and then a read that is planned and committed, through C and C++.

#include <chrono>
#include <cstdio>

#include "copyplan/copyplan.h"
#include "copyplan/planner.hpp"

namespace {

using namespace copyplan;

constexpr Index kElements = 1 << 20;

// The time of one call, over enough calls for the clock not to matter.
template <class Step>
double nanoseconds(std::size_t calls, Step step) {
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t i = 0; i < calls; ++i) step();
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return time.count() / static_cast<double>(calls);
}

void check(copyplan_status status) {
  if (status != COPYPLAN_OK) throw std::runtime_error(copyplan_last_error()->message);
}

void compare(std::size_t count) {
  std::vector<Range> list;
  std::vector<copyplan_range> c_list;
  for (Index i = 0; i < count; ++i) {
    list.push_back({i * 100, i * 100 + 50});
    c_list.push_back({i * 100, i * 100 + 50});
  }

  Directory directory(Shape({kElements}, 4));
  const ReplicaId cpu = directory.add_replica({});
  const ReplicaId device = directory.add_replica({.memory = gpu(0)});
  Planner planner;
  Schedule schedule;
  const auto step = [&] {
    const auto ranges = [&] { return count == 1 ? Ranges(list[0]) : Ranges(std::span(list)); };
    directory.overwrite(cpu, ranges());
    planner.plan(directory, {device, ranges()}, {}, schedule);
    directory.commit(schedule);
  };

  copyplan_directory* c_directory = nullptr;
  copyplan_planner* c_planner = nullptr;
  copyplan_schedule* c_schedule = nullptr;
  check(copyplan_directory_create(&kElements, 1, 4, nullptr, &c_directory));
  check(copyplan_planner_create(&c_planner));
  check(copyplan_schedule_create(&c_schedule));
  for (const std::int32_t kind : {COPYPLAN_HOST, COPYPLAN_GPU}) {
    const copyplan_replica replica{nullptr, {kind, 0}, nullptr, {}, {}, nullptr};
    ReplicaId id = 0;
    check(copyplan_add_replica(c_directory, &replica, &id));
  }
  const auto c_step = [&] {
    const copyplan_request request{device, {c_list.data(), count}, COPYPLAN_READ, 0};
    check(copyplan_overwrite(c_directory, cpu, request.ranges));
    check(copyplan_plan(c_planner, c_directory, &request, nullptr, c_schedule));
    check(copyplan_commit(c_directory, c_schedule));
  };

  double best = 1e18;
  double c_best = 1e18;
  for (int trial = 0; trial < 300; ++trial) {
    best = std::min(best, nanoseconds(4000 / count, step));
    c_best = std::min(c_best, nanoseconds(4000 / count, c_step));
  }
  std::printf("%6zu %10.0f %10.0f %8.2f\n", count, best, c_best, c_best / best);
  copyplan_schedule_destroy(c_schedule);
  copyplan_planner_destroy(c_planner);
  copyplan_directory_destroy(c_directory);
}

}  // namespace

int main() {
  std::printf("%6s %10s %10s %8s\n", "ranges", "C++ ns", "C ns", "C / C++");
  for (const std::size_t count : {1U, 10U, 1000U}) compare(count);
}

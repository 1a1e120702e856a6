// The ways to embed the planner in a runtime that has its own memory and moves its own bytes.

#include <copyplan/planner.hpp>
#include <cstring>
#include <numeric>

#include "expect.hpp"

namespace {

using namespace copyplan;

void plan_without_a_directory() {
  const Shape shape({1000}, sizeof(float));
  const Topology topology;  // Every pair of memories, at default costs.
  const RangeSet on_host = range_set({{0, 200}, {600, 1000}});
  const std::vector<Replica> replicas{
      {.memory = host(), .valid = std::cref(on_host)},
      {.memory = gpu(0), .window = {100, 700}, .valid = {200, 600}},
      {.memory = gpu(1)},
  };
  const Schedule schedule = plan({shape, topology, replicas}, {.replica = 2, .ranges = {0, 1000}});
  expect(schedule.size() == 3 && schedule.bytes() == 4000, "three copies, of 4,000 bytes in all");
}

void plan_commit_and_move() {
  std::array<std::vector<float>, 2> arrays{std::vector<float>(1000), std::vector<float>(600)};
  std::iota(arrays[0].begin(), arrays[0].end(), 0.0F);
  const auto storage = [&](ReplicaId id) {
    return reinterpret_cast<std::byte*>(arrays[id].data());
  };

  Directory directory(Shape({1000}, sizeof(float)));
  const ReplicaId cpu = directory.add_replica({.name = "cpu", .valid = {0, 1000}});
  const ReplicaId a = directory.add_replica({.name = "a", .memory = gpu(0), .window = {400, 1000}});

  Planner planner;
  Schedule schedule;
  const Request request{.replica = a, .ranges = {500, 700}, .op = Operation::write};
  const Options options{.max_ranges = 10, .max_copies = 33};
  planner.plan(directory, request, options, schedule);

  if (const auto violation = verify(directory, request, options, schedule)) {
    throw std::logic_error(violation->message);
  }

  directory.commit(schedule);
  try {
    for (const Copy& copy : schedule) {
      std::memcpy(storage(copy.to) + copy.to_offset, storage(copy.from) + copy.from_offset,
                  copy.bytes);
    }
  } catch (...) {  // Where copies can fail.
    directory.retract(schedule);
    throw;
  }
  expect(arrays[1][100] == 500 && arrays[1][299] == 699, "the elements, counted from the window");
  expect(directory.stale(cpu) == range_set({500, 700}), "the written range to be stale elsewhere");
}

void learn_from_a_refusal() {
  Directory directory(Shape({1000}, sizeof(float)));
  directory.add_replica({.valid = {0, 1000}});
  const ReplicaId a = directory.add_replica({.memory = gpu(0)});
  const Request request{a, {{0, 10}, {20, 30}, {40, 50}}};

  Schedule schedule;
  try {
    schedule = directory.plan(request, {.max_copies = 2});
  } catch (const Error& error) {
    if (error.code != ErrorCode::cap_exceeded) throw;
    schedule = directory.plan(request, {.max_copies = error.least_copies});
  }
  expect(schedule.size() == 3, "a copy for each range");
}

}  // namespace

int main() {
  plan_without_a_directory();
  plan_commit_and_move();
  learn_from_a_refusal();
}

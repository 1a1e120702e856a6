#include "copyplan/backends/bind.hpp"
#include "copyplan/backends/mock.hpp"
#include "copyplan/testing/generate.hpp"
#include "kit/elements.hpp"
#include "planner/trio.hpp"
#include "support/allocations.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

using enum Operation;
using Tags = std::vector<Tag>;

struct Tagged : Trio {
  Schedule run(const Request& request, Tag tag) {
    Schedule schedule = directory.plan(request);
    directory.commit(schedule, tag, follows);
    return schedule;
  }
  [[nodiscard]] Tags of_copy(std::size_t index) const {
    return {follows.of_copy(index).begin(), follows.of_copy(index).end()};
  }
  [[nodiscard]] Tags of_access(ReplicaId id) const {
    return {follows.of_access(id).begin(), follows.of_access(id).end()};
  }

  Dependencies follows;
};

TEST_CASE_FIXTURE(
    Tagged, "work follows the writers of what it reads, and all users of what it overwrites") {
  run({cpu, {0, 30}, overwrite}, 1);
  run({cpu, {30, 60}, overwrite}, 2);
  run({a, {20, 40}}, 3);
  CHECK(of_copy(0) == Tags{1, 2});
  CHECK(of_access(a).empty());
  run({a, {20, 25}}, 4);
  CHECK(of_access(a) == Tags{3});
  run({cpu, {0, 10}}, 5);
  CHECK(of_access(cpu) == Tags{1});
  run({cpu, {22, 28}, overwrite}, 6);
  CHECK(of_access(cpu) == Tags{1, 3});
  run({a, {26, 28}}, 7);
  CHECK(of_copy(0) == Tags{1, 3, 6});
  run({a, {0, 100}, discard}, 8);
  CHECK(of_access(a) == Tags{3, 4, 7});
  CHECK(of_access(b).empty());
}

TEST_CASE_FIXTURE(Tagged, "copies are cut where the producer changes, on request") {
  run({cpu, {10, 30}, overwrite}, 1);
  run({cpu, {20, 40}, overwrite}, 2);
  const Schedule whole = directory.plan({a, {0, 50}});
  const Schedule cut = directory.cut_at_producers(whole);
  CHECK(whole.size() == 1);
  REQUIRE(cut.size() == 4);
  CHECK(cut[2].range == Box(20, 40));
  CHECK(cut.finish_ns() == doctest::Approx(whole.finish_ns() + 3 * 2500));
  directory.commit(cut, 3, follows);
  CHECK(of_copy(0).empty());
  CHECK(of_copy(1) == Tags{1});
  CHECK(of_copy(2) == Tags{1, 2});
  CHECK(directory.holds(a, {0, 50}));
}

TEST_CASE_FIXTURE(Tagged,
                  "retired tags and dropped replicas are forgotten, so memory stays bounded") {
  run({a, {0, 10}, write}, 5);
  run({a, {10, 20}, write}, 3);
  run({b, {30, 40}}, 4);
  directory.retire(5);
  run({a, {0, 20}}, 6);
  CHECK(of_access(a) == Tags{3});
  directory.drop(b);
  run({directory.add_replica({}), {30, 40}, overwrite}, 7);
  CHECK(of_access(b).empty());

  std::int64_t settled = 0;
  for (Tag tag = 10; tag < 12'000; ++tag) {
    run({static_cast<ReplicaId>(tag % 3), {tag % 50, tag % 50 + 9}, tag % 2 == 0 ? read : write},
        tag);
    if (tag % 2 == 0) {
      directory.retire_through(tag - 8);
    } else {
      directory.retire(tag - 5);
    }
    if (tag == 6000) settled = allocations::live_bytes();
  }
  CHECK(allocations::live_bytes() < settled + 4096);
}

TEST_CASE_FIXTURE(Tagged, "a recording keeps tags, retirements and cuts") {
  directory.start_recording();
  run({cpu, {0, 10}, overwrite}, 1);
  run({cpu, {10, 20}, overwrite}, 2);
  run({cpu, {20, 30}, overwrite}, 3);
  directory.retire_through(2);
  directory.commit(directory.cut_at_producers(directory.plan({a, {0, 30}})), 4, follows);
  std::size_t copies = 0;
  play(directory.recording(), [&](std::size_t, const Directory& before, const Schedule& schedule) {
    before.find_dependencies(schedule, follows);
    copies += schedule.size();
  });
  CHECK(copies == 2);
  CHECK(of_copy(1) == Tags{3});
}

// Runs the copies and accesses of a scenario on the mock, in a random order that only the tags and
// the waits within each step limit. Each access checks what it reads against the steps in their
// order.
class TaskGraph {
 public:
  TaskGraph(const Scenario& scenario, std::uint64_t seed)
      : shape_(scenario.shape), random_(seed), truth_(shape_.whole().size()) {
    for (const Replica& replica : scenario.replicas) {
      const Layout layout = layout_of(shape_, replica);
      placements_.push_back(
          {storages_.emplace_back(mock_, replica.memory, layout.bytes()), layout});
      store(static_cast<ReplicaId>(placements_.size() - 1), Region(replica.valid), 0);
    }
  }

  void add(Directory& directory, const Step& step, Tag tag) {
    Schedule schedule;
    plan_step(planner_, directory, step, schedule);
    REQUIRE(!verify(directory, step.requests, step.options, schedule));
    std::vector<Region> expected;
    for (const Request& request : step.requests) expected.push_back(held_of(directory, request));
    directory.commit(schedule, tag, follows_);

    const std::size_t first = jobs_.size();
    for (std::size_t i = 0; i < schedule.size(); ++i) {
      Job& job = add_job(tag, follows_.of_copy(i));
      for (const std::uint32_t earlier : schedule.after(i)) job.after.push_back(first + earlier);
      job.run = [this, copy = schedule[i]] {
        Schedule one;
        one.add(copy);
        submit(mock_, one, placements_, {});
        mock_.synchronize({});
      };
    }
    for (std::size_t i = 0; i < step.requests.size(); ++i) {
      const Request& request = step.requests[i];
      Job& job = add_job(tag, follows_.of_access(request.replica));
      // A write also follows the copies that pass on what it holds.
      for (std::size_t copy = 0; copy < schedule.size(); ++copy) job.after.push_back(first + copy);
      const bool writes = request.op == write || request.op == overwrite;
      const Region written = writes ? Region(request.ranges) : Region();
      job.run = [=, this, id = request.replica, region = expected[i], truth = truth_] {
        for_each_byte(id, region,
                      [&](std::uint8_t& byte, Index at) { wrong += byte != truth[at]; });
        store(id, written, static_cast<std::uint8_t>(tag));
      };
      for (const Box& box : written) {
        testing::for_each_element(shape_, box,
                                  [&](Index at) { truth_[at] = static_cast<std::uint8_t>(tag); });
      }
    }
  }

  // Runs some of the jobs that are ready, the newest by preference, and retires the finished tags.
  void run(Directory& directory, std::size_t most) {
    for (; most > 0; --most) {
      std::vector<Job*> ready;
      for (Job& job : jobs_) {
        const auto is_done = [&](std::size_t other) { return !jobs_[other].run; };
        const auto has_finished = [&](Tag tag) { return left_[tag] == 0; };
        if (job.run && std::ranges::all_of(job.after, is_done) &&
            std::ranges::all_of(job.follows, has_finished)) {
          ready.push_back(&job);
        }
      }
      if (ready.empty()) return;
      Job& job = *(random_.percent(60) ? ready.back() : ready[random_.below(ready.size())]);
      std::exchange(job.run, {})();
      if (--left_[job.tag] == 0) directory.retire(job.tag);
    }
  }

  [[nodiscard]] bool is_done() const {
    return std::ranges::none_of(jobs_, [](const Job& job) { return bool(job.run); });
  }

  std::size_t wrong = 0;

 private:
  struct Job {
    Tag tag;
    Tags follows;
    std::vector<std::size_t> after{};
    std::function<void()> run{};
  };

  Job& add_job(Tag tag, std::span<const Tag> follows) {
    ++left_[tag];
    return jobs_.emplace_back(Job{tag, {follows.begin(), follows.end()}});
  }

  // What an access may read: the requested elements that anyone holds.
  static Region held_of(const Directory& directory, const Request& request) {
    Region held;
    if (request.op != read && request.op != write) return held;
    for (const ReplicaId id : directory.replicas()) held = united(held, directory.valid_region(id));
    return intersection(held, Region(request.ranges));
  }

  // Calls `see(byte, index)` with the first byte of each element, and its place in the dense array.
  void for_each_byte(ReplicaId id, const Region& region,
                     const std::function<void(std::uint8_t&, Index)>& see) {
    const auto& [storage, layout] = placements_[id];
    const Layout dense(shape_);
    for (const Box& box : region) {
      const Strided rows = strided(box, layout, dense);
      rows.for_each_run(layout.offset(box), dense.offset(box), [&](Index from, Index to) {
        for (Index at = 0; at < rows.width(); at += shape_.element_bytes()) {
          see(static_cast<std::uint8_t*>(storage.data)[from + at],
              (to + at) / shape_.element_bytes());
        }
      });
    }
  }

  void store(ReplicaId id, const Region& region, std::uint8_t value) {
    for_each_byte(id, region, [&](std::uint8_t& byte, Index /*at*/) { byte = value; });
  }

  Shape shape_;
  testing::Random random_;
  std::vector<std::uint8_t> truth_;
  MockBackend mock_;
  std::vector<OwnedStorage> storages_;
  std::vector<Placement> placements_;
  Planner planner_;
  Dependencies follows_;
  std::vector<Job> jobs_;
  std::map<Tag, std::size_t> left_;
};

TEST_CASE("random task graphs are right in any order that the tags allow") {
  std::size_t steps = 0;
  for (std::uint64_t seed = 0; seed < 240; ++seed) {
    CAPTURE(seed);
    const Scenario scenario =
        testing::generate(seed, {.kind = static_cast<testing::Kind>(seed % 4), .max_steps = 24});
    Directory directory = initial_directory(scenario);
    TaskGraph graph(scenario, seed);
    for (Tag tag = 1; Step step : scenario.steps) {
      step.options = {.goal = step.options.goal,
                      .overfetch = step.options.overfetch,
                      .uninitialized = Uninitialized::skip};
      step.cut_at_producers = seed % 3 == 0;
      try {
        graph.add(directory, step, tag++);
        ++steps;
      } catch (const Error& error) {
        REQUIRE(error.code == ErrorCode::no_route);
      }
      graph.run(directory, seed % 5);
    }
    graph.run(directory, ~std::size_t{0});
    CHECK(graph.is_done());
    CHECK(graph.wrong == 0);
  }
  CHECK(steps > 2000);
}

}  // namespace
}  // namespace copyplan

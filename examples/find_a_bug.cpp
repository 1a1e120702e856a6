// Finds the overlap bug that is planted in a toy planner, and shrinks it to a tiny scenario file.

#include <copyplan/backends/mock.hpp>
#include <copyplan/dryrun/scenario_file.hpp>
#include <copyplan/testing/generate.hpp>
#include <copyplan/testing/model.hpp>
#include <iostream>

using namespace copyplan;

// Copies each missing run from its first holder.
Schedule toy_plan(const Directory& directory, const Step& step) {
  const Request& request = step.requests.front();
  if (request.op != Operation::read) return directory.plan(request);
  Schedule schedule;
  const RangeSet held = directory.valid(request.replica);
  for (const Range wanted : range_set(request.ranges)) {
    // The bug: holding both ends of a range does not mean holding the middle.
    if (contains(held, wanted.begin) && contains(held, wanted.end - 1)) continue;
    directory.for_each_cell(wanted, [&](const Box& cell, std::span<const ReplicaId> holders) {
      if (holders.empty() || overlaps(held, cell[0])) return;
      schedule.add({holders[0], request.replica, cell, directory.layout(holders[0]).offset(cell),
                    directory.layout(request.replica).offset(cell),
                    cell.size() * directory.shape().element_bytes()});
    });
  }
  return schedule;
}

bool fails(const Scenario& scenario) {
  MockBackend mock;
  return testing::run(scenario, mock, {.plan = toy_plan}).mismatch.has_value();
}

int main() {
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    const Scenario scenario = testing::generate(seed, {.with_options = false});
    if (!fails(scenario)) continue;
    const Scenario small = testing::shrink(scenario, fails);
    write_scenario(small, std::cout);
    return small.shape.whole().size() == 3 && small.replicas.size() == 2 ? 0 : 1;
  }
  return 1;
}

// Embeds only the planner: it says what to copy, and the program copies it.

#include <copyplan/planner.hpp>
#include <iostream>

int main() {
  using copyplan::gpu;
  copyplan::Directory directory(copyplan::Shape({1000}, sizeof(float)));
  const auto cpu = directory.add_replica({.name = "cpu", .valid = {0, 1000}});
  const auto a = directory.add_replica({.name = "a", .memory = gpu(0), .window = {0, 600}});
  directory.overwrite(a, {200, 400});  // A kernel has written this.

  const copyplan::Schedule schedule = copyplan::Planner().plan(directory, {cpu, {100, 500}});
  directory.commit(schedule);
  for (const copyplan::Copy& copy : schedule) {
    std::cout << directory.name(copy.from) << " -> " << directory.name(copy.to) << ": "
              << copy.range << ", " << copy.bytes << " bytes\n";
  }
}

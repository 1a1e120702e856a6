#pragma once

#include "copyplan/planner.hpp"

namespace copyplan {

/// A host that holds all of 100 elements, and two replicas on one GPU that hold none.
struct Trio {
  Directory directory{Shape({100}, 4)};
  ReplicaId cpu = directory.add_replica({.name = "host", .valid = {0, 100}});
  ReplicaId a = directory.add_replica({.name = "a", .memory = gpu(0)});
  ReplicaId b = directory.add_replica({.name = "b", .memory = gpu(0), .window = {0, 60}});

  Schedule run(const Request& request, const Options& options = {}) {
    Schedule schedule = directory.plan(request, options);
    directory.commit(schedule);
    return schedule;
  }
};

}  // namespace copyplan

#pragma once

// The handles that more than one file opens.

#include "copyplan/planner/directory.hpp"
#include "values.hpp"

struct copyplan_topology : copyplan::Topology {};

struct copyplan_directory : copyplan::Directory {
  using Directory::Directory;

  const std::size_t rank = shape().rank();  // Every list of ranges is read by it.
};

struct copyplan_schedule : copyplan::Schedule {
  const copyplan_directory* origin = nullptr;  // Only compared: it may be gone.
};

namespace copyplan::capi {

inline const Topology& or_default(const copyplan_topology* topology) {
  static const Topology kDefault;
  return topology != nullptr ? *topology : kDefault;
}

}  // namespace copyplan::capi

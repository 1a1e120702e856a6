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
  void note_plan() { room_.clear(); }
  const copyplan::Copy* copies() const {
    return room_.empty() ? as_array(room_).data() : room_.data();
  }

 private:
  mutable std::vector<copyplan::Copy> room_;
};

namespace copyplan::capi {

inline const Topology& or_default(const copyplan_topology* topology) {
  // It is never destroyed, so that static destructors can still use it.
  static const Topology* const kDefault = new Topology();
  return topology != nullptr ? *topology : *kDefault;
}

}  // namespace copyplan::capi

#pragma once

#include <optional>

#include "borrowing.hpp"
#include "copyplan/planner/directory.hpp"
#include "copyplan/planner/region.hpp"
#include "copyplan/runtime/untyped_array.hpp"

// What the runtime knows of arrays and their replicas. All of it is guarded by the core's lock.

namespace copyplan::detail {

/// A place in the order of all queued work.
struct Mark {
  std::uint64_t number = 0;
  std::uint64_t stream = 0;
  Fence fence;
};

/// A replica with its storage.
struct Resident {
  /// Queued work that may not have finished.
  struct Pending {
    Region region;
    bool writes;
    Mark mark;
  };

  ArrayState* array = nullptr;  ///< Null once it is dropped.
  ReplicaId id = 0;
  Shape shape;
  Placement placement;
  bool is_callers = false;  ///< Its memory is the caller's.
  bool is_orphan = false;   ///< It is dropped, and its last access frees it.
  std::uint64_t last_use = 0;
  std::size_t pins = 0;  ///< Accesses to it. While it has any, it stays where it is.
  std::vector<Pending> pending;
  std::vector<std::shared_ptr<Resident>> parts;  ///< Replicas that it has yet to replace.
  std::uint64_t maker = 0;                       ///< The ticket of the call that is replacing them.

  [[nodiscard]] Memory memory() const { return placement.storage.memory; }
  [[nodiscard]] const Box& window() const { return placement.layout.window(); }
};

/// What some work does to one replica.
struct Touch {
  std::shared_ptr<Resident> resident;
  Region region;
  bool reads = false;
  bool writes = false;
};

struct ArrayState {
  ArrayState(std::shared_ptr<Core> owner, Directory empty, ArrayOptions given)
      : core(std::move(owner)), directory(std::move(empty)), options(std::move(given)) {}

  std::shared_ptr<Core> core;
  Directory directory;
  ArrayOptions options;
  std::vector<std::shared_ptr<Resident>> residents;  ///< By id; null where that is free.
  std::vector<Placement> placements;                 ///< Likewise.
  std::shared_ptr<Resident> home;  ///< The whole array on the host. Made at the first need.
  std::vector<const Touch*> open;  ///< The accesses that are open.
  std::vector<Opening*> openings;  ///< Those that they belong to.
  Borrowing borrowing;
  bool is_destroyed = false;      ///< Accesses and intents may keep this state for longer.
  std::optional<Directory> lost;  ///< Its one replica holds what failed work has destroyed.
};

}  // namespace copyplan::detail

#pragma once

#include <map>
#include <optional>

#include "box_tree.hpp"
#include "common/uses.hpp"
#include "copyplan/backends/bind.hpp"
#include "copyplan/planner/directory.hpp"
#include "copyplan/planner/region.hpp"
#include "copyplan/runtime/untyped_array.hpp"
#include "memory/borrowing.hpp"
#include "memory/eviction_order.hpp"
#include "memory/frame.hpp"
#include "memory/pool.hpp"

// What the runtime knows of arrays and their replicas. All of it is guarded by the core's lock.

namespace copyplan::detail::inline runtime {

struct Allocation;

inline Region region_of(std::span<const Box> boxes) { return Region(Ranges(boxes)); }

/// A replica with its storage, and the queued work that uses it.
struct Resident {
  using Pending = Use<Mark>;

  ArrayState* array = nullptr;  ///< Null unless it is in the array's directory.
  Allocation* allocation = nullptr;
  ReplicaId id = 0;
  Placement placement;
  Uses<Mark> pending;

  [[nodiscard]] Memory memory() const { return placement.storage.memory; }
  [[nodiscard]] const Box& window() const { return placement.layout.window(); }
};

/// The storage behind a view, which is made and evicted as a whole. It holds one replica, and
/// another for each piece of its frame's ghost cells.
struct Allocation : BoxHook, Usage {
  ArrayState* array = nullptr;  ///< Null once it is dropped. Its last pin then frees it.
  Frame frame;
  Lease lease;  ///< Null for the caller's memory.
  std::vector<std::shared_ptr<Resident>> residents;
  std::shared_ptr<Allocation> self;  ///< Keeps it alive for as long as its array has it.
  std::size_t pins = 0;              ///< Accesses to it. While it has any, it stays where it is.
  bool has_grown = false;            ///< It was made in place of others; see `merged_window`.
  std::uint64_t absorber = 0;        ///< The ticket of a call that is moving their contents here.
  bool has_leftovers = false;        ///< Some of them stay until an overwrite has closed.
  ListHook in_account;
  bool has_fed = false;  ///< Copies from it may not be known to have succeeded.

  /// The replica of `frame.inside`.
  [[nodiscard]] const std::shared_ptr<Resident>& main() const { return residents.front(); }
  [[nodiscard]] Memory memory() const { return main()->memory(); }
  /// Keeps only the main replica. It waits for the work on the others.
  void retire_ghosts() {
    for (const std::shared_ptr<Resident>& ghost : std::span(residents).subspan(1)) {
      for (const Resident::Pending& pending : ghost->pending) outlast(pending.mark.fence);
    }
    residents.resize(1);
  }
};

/// What some work does to one replica.
struct Touch {
  std::shared_ptr<Resident> resident;
  Region region;
  bool reads = false;
  bool writes = false;
};

/// The elements of an open access, which others must keep off.
struct OpenRegion : BoxHook {
  Opening* opening = nullptr;
  Region region;
  Memory memory{};
  Operation op = Operation::read;
  bool is_packed = false;
  Allocation* allocation = nullptr;  ///< Null until all of its launch has been placed.

  [[nodiscard]] bool writes() const { return op != Operation::read; }
};

/// An array's allocations in one memory, by the insides of their frames.
struct Placed : BoxTree<Allocation> {
  std::uint64_t bytes = 0;
};

struct ArrayState {
  ArrayState(std::shared_ptr<Core> owner, Directory empty, ArrayOptions given)
      : core(std::move(owner)), directory(std::move(empty)), options(std::move(given)) {}

  [[nodiscard]] const Box& whole() const { return directory.shape().whole(); }
  /// Where its results go.
  [[nodiscard]] Memory home_memory() const { return home ? home->memory() : host(); }
  /// The name, in quotes.
  [[nodiscard]] std::string quoted() const { return '"' + options.name + '"'; }

  /// The elements of a box whose holders pass a test.
  template <class Test>
  [[nodiscard]] Region where(const Box& box, Test test) const {
    std::vector<Box> cells;
    directory.for_each_cell(box, [&](const Box& cell, std::span<const ReplicaId> holders) {
      if (test(holders)) cells.push_back(cell);
    });
    return region_of(cells);
  }
  [[nodiscard]] Region held_by(const Resident& resident) const {
    return directory.valid_region(resident.id);
  }
  /// All of its allocations, or those in one memory.
  [[nodiscard]] std::vector<std::shared_ptr<Allocation>> allocations(
      std::optional<Memory> memory = {}) const {
    std::vector<std::shared_ptr<Allocation>> all;
    for (const std::shared_ptr<Resident>& resident : residents) {
      if (!resident || resident != resident->allocation->main()) continue;
      if (!memory || *memory == resident->memory()) all.push_back(resident->allocation->self);
    }
    return all;
  }

  std::shared_ptr<Core> core;
  Directory directory;
  ArrayOptions options;
  std::uint64_t serial = 0;   ///< No other array of its runtime has it.
  bool is_destroyed = false;  ///< Accesses and intents may keep this state for longer.
  Region lost;                ///< What failed or abandoned work has destroyed.

  std::vector<std::shared_ptr<Resident>> residents;  ///< By id; null where that is free.
  std::vector<Placement> placements;                 ///< Likewise.
  std::size_t resident_count = 0;
  std::map<Memory, Placed> placed;

  std::shared_ptr<Allocation> home;  ///< The caller's memory, if the array lies over any.
  Borrowing borrowing;
  std::vector<std::uint64_t> ready_lanes;  ///< See `Fetcher::upload_lane`.

  BoxTree<OpenRegion> open_reads;  ///< Both by the bounds of their regions.
  BoxTree<OpenRegion> open_writes;
};

}  // namespace copyplan::detail::inline runtime

#pragma once

#include <copyplan/backends/bind.hpp>
#include <copyplan/planner.hpp>
#include <vector>

/// An array whose replicas are the pieces of some allocations.
struct PiecedArray {
  /// Returns a read of each of the new pieces.
  std::vector<copyplan::Request> add(const copyplan::LocalArray& local, void* allocation) {
    using namespace copyplan;
    std::vector<Request> reads;
    for (const LocalPiece& piece : local.pieces) {
      const ReplicaId id = directory.add_replica(piece.replica(host()));
      const Storage storage{host(), static_cast<char*>(allocation) + piece.offset, piece.bytes()};
      placements.push_back({storage, piece.layout});
      reads.push_back({id, piece.layout.window()});
    }
    return reads;
  }

  void read(copyplan::Backend& backend, const std::vector<copyplan::Request>& reads) {
    const copyplan::Schedule schedule = planner.plan_together(directory, reads);
    directory.commit(schedule);
    submit(backend, schedule, placements, {});
    backend.synchronize({});
  }

  copyplan::Directory directory;
  copyplan::Planner planner{};
  std::vector<copyplan::Placement> placements{};
};

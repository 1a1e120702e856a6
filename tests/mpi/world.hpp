#pragma once

#include <cstring>

#include "copyplan/backends/mock.hpp"
#include "copyplan/backends/mpi.hpp"
#include "copyplan/planner/directory.hpp"
#include "copyplan/testing/random.hpp"

namespace copyplan {

inline int my_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

inline int rank_count() {
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  return ranks;
}

/// Numbered memories are dealt out in turn; `host` is the last rank's.
inline int rank_of(Memory memory) {
  return memory == host() ? rank_count() - 1 : static_cast<int>(memory.number) % rank_count();
}

/// This rank's replicas on a mock, beside a shadow of every rank's that `memcpy` keeps.
class World {
 public:
  /// `allocator` is for a backend that stands on the mock's streams.
  World(const Directory& directory, MockBackend& local, bool all_on_host = false,
        Backend* allocator = nullptr)
      : placements(mpi_placements(directory, rank_of)), stream(local, gpu(0)), local_(local) {
    for (ReplicaId id = 0; id < placements.size(); ++id) {
      MpiPlacement& placement = placements[id];
      shadows_.emplace_back(placement.layout.bytes());
      if (placement.rank != my_rank()) continue;
      placement.storage = owned_.emplace_back(allocator != nullptr ? *allocator : local,
                                              all_on_host ? host() : directory.memory(id),
                                              placement.layout.bytes());
    }
  }

  /// Gives every replica bytes of its own, so that a copy from the wrong place or at the wrong
  /// time shows. This rank's are only queued on the stream.
  void scramble(std::uint64_t seed) {
    testing::Random random(seed);
    for (ReplicaId id = 0; id < placements.size(); ++id) {
      random.fill(shadows_[id]);
      if (placements[id].rank != my_rank()) continue;
      local_.launch(stream, [bytes = shadows_[id], to = placements[id].storage.data] {
        std::memcpy(to, bytes.data(), bytes.size());
      });
    }
  }

  /// Runs a schedule on the shadows, in the listed order and element by element.
  void expect(const Schedule& schedule) {
    for (const Copy& copy : schedule) {
      const Layout& from = placements[copy.from].layout;
      const Layout& to = placements[copy.to].layout;
      const Box& box = copy.range;
      for (Index number = 0; number < box.size(); ++number) {
        Box element = box;
        for (Index axis = 0, rest = number; axis < box.rank(); rest /= box[axis++].size()) {
          element[axis].begin += rest % box[axis].size();
          element[axis].end = element[axis].begin + 1;
        }
        std::memcpy(&shadows_[copy.to][to.offset(element)],
                    &shadows_[copy.from][from.offset(element)], from.element_bytes());
      }
    }
  }

  /// Whether every byte of this rank's replicas, padding included, equals its shadow. No waiting.
  [[nodiscard]] bool is_right() const {
    for (ReplicaId id = 0; id < placements.size(); ++id) {
      const Storage& storage = placements[id].storage;
      if (storage.bytes > 0 && std::memcmp(storage.data, shadows_[id].data(), storage.bytes) != 0) {
        return false;
      }
    }
    return true;
  }

  std::vector<MpiPlacement> placements;
  OwnedStream stream;

 private:
  MockBackend& local_;
  std::vector<OwnedStorage> owned_;
  std::vector<std::vector<std::byte>> shadows_;
};

}  // namespace copyplan

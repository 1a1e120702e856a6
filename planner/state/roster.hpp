#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "common/room.hpp"
#include "copyplan/planner/request.hpp"

namespace copyplan::detail {

/// The replicas that take part in something, numbered from zero. Tables by that number follow the
/// replicas present, and not all that there are. Clearing it takes no time.
class Roster {
 public:
  /// Ids from now on are less than `replicas`.
  void clear(std::size_t replicas) {
    grow_to(ids_, replicas);
    grow_to(places_, replicas);
    size_ = 0;
  }

  [[nodiscard]] bool contains(ReplicaId id) const {
    return places_[id] < size_ && ids_[places_[id]] == id;
  }
  /// It is not there yet.
  void append(ReplicaId id) {
    places_[id] = static_cast<std::uint32_t>(size_);
    ids_[size_++] = id;
  }
  void insert(ReplicaId id) {
    if (!contains(id)) append(id);
  }
  /// Numbers them anew, by ascending id.
  void sort() {
    std::sort(ids_.data(), ids_.data() + size_);
    for (std::uint32_t place = 0; place < size_; ++place) places_[ids_[place]] = place;
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t place(ReplicaId id) const { return places_[id]; }
  [[nodiscard]] std::span<const ReplicaId> ids() const { return {ids_.data(), size_}; }

 private:
  std::vector<ReplicaId> ids_;
  std::vector<std::uint32_t> places_;  // By id. For one that is absent, it is left over.
  std::size_t size_ = 0;
};

}  // namespace copyplan::detail

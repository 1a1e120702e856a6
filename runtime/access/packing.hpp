#pragma once

#include "memory/allocator.hpp"

namespace copyplan::detail::inline runtime {

/// The storage of a packed access, and its copies to and from the array's replicas. A directory
/// knows only strided layouts, so this storage is in none, and is filled anew for each access.
class Packing {
 public:
  /// Checks the rows. Throws if they repeat and the access writes.
  Packing(ArrayState& array, Memory memory, Packed rows, bool writes);

  [[nodiscard]] const Region& region() const { return region_; }
  /// Of the packed rows, which are counted from zero.
  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] const std::shared_ptr<Allocation>& storage() const { return storage_.get(); }
  [[nodiscard]] Touch touch(bool reads, bool writes) const;

  /// Both may start the call over. The second chooses where written rows will go, so that closing
  /// needs no memory.
  void allocate(std::uint64_t stream_id);
  void find_targets();

  /// Queues the copies that fill the storage.
  void gather(Stream stream);
  /// Queues the copies back. If they fail, or the access has, the rows are lost.
  void scatter(Stream stream, bool has_failed);

 private:
  // The copies between the storage and one replica.
  struct Exchange {
    std::shared_ptr<Resident> resident;
    std::vector<Box> boxes;
    std::vector<Block> blocks;
    std::vector<Transfer> strided;
  };
  using Exchanges = std::map<ReplicaId, Exchange>;

  template <class See>
  void for_each_row(See see) const;
  void add(Exchanges& exchanges, const std::shared_ptr<Resident>& resident, const Box& box,
           Index shift, bool is_gather) const;
  Region find_sources(Exchanges& sources) const;
  void submit(const Exchanges& exchanges, Work& work, Stream stream, bool is_gather);

  ArrayState& array_;
  Core& core_;
  Memory memory_;
  Packed rows_;
  Region region_;
  Layout layout_;
  Pin storage_;
  Exchanges targets_;
  std::vector<Pin> target_pins_;
};

}  // namespace copyplan::detail::inline runtime

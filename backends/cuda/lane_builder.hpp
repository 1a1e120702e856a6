#pragma once

#include "cuda/block_tables.hpp"
#include "cuda/grid.hpp"
#include "cuda/index_faults.hpp"
#include "cuda/sorter.hpp"
#include "cuda/tables.hpp"

namespace copyplan::cuda {

/// A launch, with the blocks that run it.
struct SizedLaunch {
  Launch launch;
  Grid grid;
};
void start(const Launch& launch, Grid grid, cudaStream_t stream);

/// The calls of one lane, kept to be made again. Its tables are on its device.
struct Program {
  Lane lane;
  std::vector<SizedLaunch> launches;
  std::vector<EngineCopy> copies;
  std::vector<DeviceBytes> tables;
};

/// Queues the transfers of one lane, each by its mechanism. Once warm, it allocates nothing.
class LaneBuilder final : private Fuser::Sink {
 public:
  using Items = std::span<const Sorter::Item>;

  LaneBuilder(Machine& machine, TablePool& tables) : machine_(machine), tables_(tables) {}

  void submit(Items items, const Queue& queue, bool capturing, IndexFaults::Slip slip);
  /// For items that need no working memory. Tables are uploaded on the queue.
  void record(Items items, const Queue& queue, Program& program);
  void replay(const Program& program, const Queue& queue, bool capturing);
  /// `base` is the address by which the queue's device reaches the fill's storage.
  void fill(const Fill& fill, Address base, const Queue& queue);

 private:
  void build(Items items, IndexFaults::Slip slip);
  void add_lists(Items sharing);
  void add_shapes(Items sharing);
  void add_for_engines(const Transfer& transfer);
  bool add_detour(const Sorter::Item& item);
  void run_leg(const Transfer& leg, Ends ends, Route route);
  void* take_scratch(std::uint64_t bytes);
  void free_scratch(std::size_t kept = 0) noexcept;

  Address keep_table(std::span<const std::byte> table, std::uint32_t turns) override;
  Address zeroed(std::uint64_t bytes) override;
  void launch(const Launch& launch) override;

  Machine& machine_;
  TablePool& tables_;
  Fuser fuser_;
  BlockTables block_tables_{fuser_};
  Engines engines_;
  detail::IndexResolver resolver_;

  // The lane being built.
  Queue queue_;
  bool capturing_ = false;
  Program* recording_ = nullptr;
  Route route_ = Route::device;  // The one that sizes the launches.
  bool is_streamed_ = false;     // As in `Group`.
  std::vector<Ends> tensors_;
  std::vector<Block> loose_;  // Short single blocks, by address.
  std::vector<EngineCopy> copies_;
  std::vector<std::byte*> pages_;
  std::size_t page_used_ = 0;
  std::vector<void*> scratch_;
};

}  // namespace copyplan::cuda

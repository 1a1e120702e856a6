#pragma once

#include <list>

#include "cuda/sorter.hpp"
#include "cuda/tables.hpp"

namespace copyplan::cuda {

/// The calls of one lane, kept to be made again. Its tables are on its device.
struct Program {
  Lane lane;
  std::vector<std::pair<Launch, unsigned>> launches;  ///< With their blocks.
  std::vector<EngineCopy> copies;
  std::vector<DeviceBytes> tables;
};

/// Queues sorted transfers: each lane's kernels and engine copies, on the caller's stream or on one
/// forked from it. One thread uses it at a time. Once warm, it allocates nothing.
class Dispatcher final : private Fuser::Sink {
 public:
  Dispatcher(Machine& machine, TablePool& tables)
      : sorter(machine), machine_(machine), tables_(tables) {}

  /// Both act on `sorter.direct`.
  void submit(const Queue& queue, bool capturing);
  std::vector<Program> record();
  /// While capturing, all programs must be for the queue's device.
  void replay(std::span<const Program> programs, const Queue& queue, bool capturing);

  Sorter sorter;

 private:
  using Items = std::span<const Sorter::Item>;
  struct Fork {  // Callers' streams do not share one, or they would hold each other up.
    std::uint64_t parent = 0;
    Lane lane;
    StreamHandle stream;
    Event done;
  };

  void find_lanes();
  template <class Lanes, class Run>
  void run_lanes(const Lanes& lanes, const Queue& queue, bool capturing, Run run);
  Fork& fork_for(cudaStream_t parent, Lane lane);
  void build(Items items, bool capturing);
  void add_list(Items sharing);

  Address keep_table(std::span<const std::byte> table) override;
  void launch(const Launch& launch) override;
  void pass_on(const Block& block) override;

  struct LaneItems {
    Lane lane;
    Items items;
  };

  Machine& machine_;
  TablePool& tables_;
  Fuser fuser_;
  Engines engines_;
  std::vector<LaneItems> lanes_;
  std::list<Fork> forks_;  // The latest used is first.
  Event forked_;

  // The lane being built.
  Queue queue_;
  Program* recording_ = nullptr;
  unsigned block_limit_ = 0;

  Items sharing_;
  std::vector<Fuser::Ends> ends_;
  std::vector<EngineCopy> copies_;
  std::vector<std::byte*> pages_;
  std::size_t page_used_ = 0;
};

}  // namespace copyplan::cuda

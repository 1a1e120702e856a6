#pragma once

#include "cuda/track.hpp"

namespace copyplan::bench {

/// The threads that pack pageable memory by hand: as many as the backend has by default.
unsigned packing_threads();

/// What a specialist writes, with no checks: a short kernel and, for pageable memory, OpenMP
/// threads that pack it into pinned memory a chunk at a time.
class ByHand {
 public:
  enum class Table : std::uint8_t { pinned, uploaded };  ///< Where the kernel reads its lists.

  explicit ByHand(Track& track) : track_(track) {}
  ByHand(const ByHand&) = delete;
  ByHand& operator=(const ByHand&) = delete;
  ~ByHand();

  /// Prepares, before the clock starts, whatever does not depend on lists of indices.
  void load(const Work& work);
  void direct(Table table);
  void staged(bool is_upload);

 private:
  template <class Entry>
  const Entry* place(std::span<const Entry> list, Table table);
  void direct_rows(Table table);
  void stage_rows(const Rows& all, const unsigned* gpu_list, bool is_upload);
  void stage_blocks(bool is_upload);
  void stage_chunk(bool is_upload, const std::function<void()>& on_gpu,
                   std::function<void()> on_host);

  Track& track_;
  OwnedStorage pinned_table_{track_.backend, host(), 16 * kMiB};
  OwnedStorage device_table_{track_.backend, gpu(0), 16 * kMiB};
  std::uint64_t table_used_ = 0;
  std::byte* stage_ = nullptr;  // Its next free byte.
  const Work* work_ = nullptr;
  std::vector<Rows> rows_;     // The work, if it is rows of one size that are not very long.
  std::vector<Block> blocks_;  // Or else, by address.
  std::vector<Block> staged_blocks_;
  std::vector<cudaEvent_t> events_;
  std::vector<std::function<void()>> unpacking_;
};

}  // namespace copyplan::bench

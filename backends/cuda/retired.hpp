#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <mutex>
#include <vector>

#include "copyplan/backends/transfer.hpp"
#include "cuda/calls.hpp"

// What the caller has released through the backend, so that its later use is noticed.

namespace copyplan::cuda {

/// The streams that were destroyed last. CUDA would crash on their handles, or give them to new
/// streams, so it is told only when they drop out of here.
class RetiredStreams {
 public:
  void add(StreamHandle stream) {
    const std::lock_guard lock(mutex_);
    handles_[next_] = stream.get();
    streams_[next_] = std::move(stream);
    next_ = (next_ + 1) % kKept;
  }
  [[nodiscard]] bool contains(cudaStream_t stream) const {
    return std::ranges::any_of(handles_, [&](const auto& handle) { return handle == stream; });
  }

 private:
  static constexpr std::size_t kKept = 16;

  std::array<std::atomic<cudaStream_t>, kKept> handles_{};  // To be read without the mutex.
  std::mutex mutex_;
  std::array<StreamHandle, kKept> streams_;
  std::size_t next_ = 0;
};

/// Tells prepared submissions what has become of their storage.
class StorageWatch {
 public:
  enum class Change : std::uint8_t { none, unpinned, freed };
  struct Watched {
    std::vector<Source> storages;
    std::atomic<Change> change = Change::none;
  };

  /// The watch lasts as long as the result.
  std::shared_ptr<const Watched> watch(std::span<const Transfer> transfers) {
    const auto watched = std::make_shared<Watched>();
    for (std::size_t i = 0; i < transfers.size(); ++i) {
      const Transfer& transfer = transfers[i];
      if (i == 0 || transfer.from != transfers[i - 1].from)
        watched->storages.push_back(transfer.from);
      if (i == 0 || transfer.to != transfers[i - 1].to) watched->storages.emplace_back(transfer.to);
      if (!transfer.indexing) continue;
      for (const Indices& list : {transfer.indexing->from.indices, transfer.indexing->to.indices}) {
        if (list.is_on_gpu()) watched->storages.emplace_back(list.memory, list.data, list.bytes());
      }
    }
    const std::lock_guard lock(mutex_);
    if (all_.size() == all_.capacity()) {
      std::erase_if(all_, [](const auto& other) { return other.expired(); });
    }
    all_.push_back(watched);
    return watched;
  }

  void report(const Source& released, Change change) {
    const auto overlaps = [&](const Source& storage) {
      const auto first = std::bit_cast<std::uintptr_t>(storage.data);
      const auto released_first = std::bit_cast<std::uintptr_t>(released.data);
      return first < released_first + released.bytes && released_first < first + storage.bytes;
    };
    const std::lock_guard lock(mutex_);
    for (const std::weak_ptr<Watched>& entry : all_) {
      const std::shared_ptr<Watched> watched = entry.lock();
      if (watched && std::ranges::any_of(watched->storages, overlaps)) {
        watched->change = std::max(watched->change.load(), change);
      }
    }
  }

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<Watched>> all_;
};

}  // namespace copyplan::cuda

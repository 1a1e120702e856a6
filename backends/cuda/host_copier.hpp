#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "copyplan/planner/strided.hpp"

namespace copyplan::cuda {

/// Copies within host memory, cut into grains of about equal work.
class HostWork {
 public:
  static constexpr std::uint64_t kGrainBytes = 64 << 10;
  static constexpr std::uint64_t kRowWeight = 256;  // A scattered row costs a miss, however short.

  /// Destinations that `may_stream` are not read again soon, and are written around the caches.
  explicit HostWork(bool may_stream) : may_stream_(may_stream) {}

  void clear();
  void add(const std::byte* from, std::byte* to, std::uint64_t bytes) {
    if (bytes > kRowBytes) return add_long(from, to, bytes);
    push({from, to, static_cast<std::uint32_t>(bytes), 1, 0, 0});
  }
  void add(const std::byte* from, std::byte* to, const Pitched& shape);

  [[nodiscard]] bool empty() const { return runs_.empty(); }
  [[nodiscard]] std::size_t grains() const { return grain_ends_.size() + (weight_ > 0); }
  /// Asks for all destinations to be brought into the cache.
  void prefetch() const;
  void copy(std::size_t grain) const;

 private:
  // Long copies are cut into rows of a page, where the processor's own prefetching stops.
  static constexpr std::uint32_t kRowBytes = 4096;

  struct Rows {
    const std::byte* from;
    std::byte* to;
    std::uint32_t width;
    std::uint32_t count;
    std::uint64_t from_pitch;
    std::uint64_t to_pitch;
  };

  void add_long(const std::byte* from, std::byte* to, std::uint64_t bytes);
  void push(const Rows& rows) {
    runs_.push_back(rows);
    weight_ += (rows.width + kRowWeight) * rows.count;
    if (weight_ < kGrainBytes) return;
    grain_ends_.push_back(runs_.size());
    weight_ = 0;
  }

  bool may_stream_;
  std::vector<Rows> runs_;
  std::vector<std::size_t> grain_ends_;
  std::uint64_t weight_ = 0;  // Of the runs after the last whole grain.
};

/// A few threads that share host copies with one caller at a time. They start at the first need,
/// and sleep when idle.
class HostCopier {
 public:
  explicit HostCopier(unsigned threads) : helper_count_(threads - 1) {}
  HostCopier(const HostCopier&) = delete;
  HostCopier& operator=(const HostCopier&) = delete;
  ~HostCopier();

  /// Wakes the helpers if work of this size is worth it, so that they are up when it comes.
  void expect(std::uint64_t bytes, std::uint64_t rows);
  /// Finishes the work before, and hands this to the helpers. It must stay as it is until then.
  void start(const HostWork& work);
  /// Joins in until the latest work is done.
  void finish() noexcept;

 private:
  bool copy_a_grain();
  void help();

  unsigned helper_count_;
  const HostWork* work_ = nullptr;
  alignas(64) std::atomic<std::size_t> unclaimed_ = 0;
  alignas(64) std::atomic<std::size_t> unfinished_ = 0;
  std::atomic<unsigned> sleepers_ = 0;
  bool stopping_ = false;
  std::uint64_t calls_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::jthread> helpers_;
};

}  // namespace copyplan::cuda

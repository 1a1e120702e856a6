#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "copyplan/planner/layout.hpp"

namespace copyplan::cuda {

/// Copies within host memory, cut into grains of about equal work.
class HostWork {
 public:
  void clear();
  void add(const std::byte* from, std::byte* to, std::uint64_t bytes);
  void add(const std::byte* from, std::byte* to, const Strided& shape);

  [[nodiscard]] std::size_t runs() const { return runs_.size(); }
  [[nodiscard]] std::size_t grains() const { return grain_ends_.size() + (weight_ > 0); }
  void copy(std::size_t grain) const;

 private:
  struct Rows {
    const std::byte* from;
    std::byte* to;
    std::uint32_t width;
    std::uint32_t count;
    std::uint64_t from_pitch;
    std::uint64_t to_pitch;
  };

  void push(const Rows& rows);

  std::vector<Rows> runs_;
  std::vector<std::size_t> grain_ends_;
  std::uint64_t weight_ = 0;  // Of the runs after the last whole grain.
};

/// A few threads that share host copies with the caller. They start at the first need, and sleep
/// when idle.
class HostCopier {
 public:
  explicit HostCopier(unsigned threads) : helper_count_(threads - 1) {}
  HostCopier(const HostCopier&) = delete;
  HostCopier& operator=(const HostCopier&) = delete;
  ~HostCopier();

  /// One caller at a time.
  void copy(const HostWork& work);

 private:
  bool copy_a_grain();
  void help();

  unsigned helper_count_;
  const HostWork* work_ = nullptr;
  alignas(64) std::atomic<std::size_t> unclaimed_ = 0;
  alignas(64) std::atomic<std::size_t> unfinished_ = 0;
  std::atomic<unsigned> sleepers_ = 0;
  bool stopping_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::jthread> helpers_;
};

}  // namespace copyplan::cuda

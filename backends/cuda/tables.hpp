#pragma once

#include <list>
#include <mutex>
#include <vector>

#include "cuda/calls.hpp"
#include "cuda/fuser.hpp"

namespace copyplan::cuda {

/// Pinned pages for the tables that kernels read. A page comes back once its kernel has finished;
/// if none has, the pool grows, so that a submission never waits.
class TablePool {
 public:
  static constexpr std::size_t kPageBytes = Fuser::kMaxTableBytes;

  /// Spares the first submission an allocation.
  void warm_up() {
    const std::lock_guard lock(mutex_);
    if (total_ == 0) grow();
  }

  std::byte* take() {
    const std::lock_guard lock(mutex_);
    // A stream that is held up must not hide the finished loans behind it.
    for (std::size_t tries = loans_.size(); free_.empty() && tries > 0; --tries) {
      const bool is_done = loans_.front().done.ready();
      if (is_done)
        free_.insert(free_.end(), loans_.front().pages.begin(), loans_.front().pages.end());
      std::list<Loan>& next = is_done ? spare_loans_ : loans_;
      next.splice(next.end(), loans_, loans_.begin());
    }
    if (free_.empty()) grow();
    std::byte* const page = free_.back();
    free_.pop_back();
    return page;
  }

  /// Takes the pages back for when the queue's work so far has finished. Empties the list.
  void give_back(std::vector<std::byte*>& pages, const Queue& queue) {
    const std::lock_guard lock(mutex_);
    if (spare_loans_.empty()) spare_loans_.emplace_back();
    spare_loans_.front().pages = pages;
    spare_loans_.front().done.record(queue);
    loans_.splice(loans_.end(), spare_loans_, spare_loans_.begin());
    pages.clear();
  }

 private:
  struct Loan {
    std::vector<std::byte*> pages;
    Event done;
  };

  void grow() {
    const std::size_t count = std::max<std::size_t>(16, total_);
    free_.reserve(total_ + count);
    std::byte* const slab = slabs_.emplace_back(allocate_pinned(count * kPageBytes)).get();
    for (std::size_t i = 0; i < count; ++i) free_.push_back(slab + i * kPageBytes);
    total_ += count;
  }

  std::mutex mutex_;
  std::vector<PinnedBytes> slabs_;
  std::size_t total_ = 0;
  std::vector<std::byte*> free_;
  std::list<Loan> loans_;
  std::list<Loan> spare_loans_;
};

}  // namespace copyplan::cuda

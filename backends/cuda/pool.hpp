#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

namespace copyplan::cuda {

/// Lends objects that are costly to make. One is free again when its last borrower lets go of it.
template <class Item>
class Pool {
 public:
  template <class... Args>
  std::shared_ptr<Item> borrow(Args&... args) {
    constexpr std::size_t kLooks = 8;
    const std::lock_guard lock(mutex_);
    for (std::size_t i = 0; i < std::min(kLooks, items_.size()); ++i) {
      if (items_[next_].use_count() == 1) {
        // A count is read without ordering. Copying and dropping a pointer supplies it.
        static_cast<void>(std::shared_ptr<Item>(items_[next_]));
        return items_[next_];
      }
      next_ = (next_ + 1) % items_.size();
    }
    return items_.emplace_back(std::make_shared<Item>(args...));
  }

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Item>> items_;
  std::size_t next_ = 0;
};

}  // namespace copyplan::cuda

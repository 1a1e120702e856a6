#pragma once

#include "core.hpp"

namespace copyplan::detail::inline runtime {

/// A buffer's hold on its storage: where that came from, and the queued calls that use it. None of
/// its calls expects the lock.
class Tenure {
 public:
  /// With a stream, the storage comes from the pool and goes back there in that stream's order.
  Tenure(std::shared_ptr<Core> core, Memory memory, std::uint64_t bytes,
         std::optional<Stream> stream);
  /// Over the caller's storage.
  Tenure(std::shared_ptr<Core> core, const Storage& storage, std::function<void(void*)> deleter);
  Tenure(const Tenure&) = delete;
  Tenure& operator=(const Tenure&) = delete;
  ~Tenure();

  [[nodiscard]] const Storage& storage() const { return storage_; }
  [[nodiscard]] bool is_in_budget() const { return !deleter_; }
  /// Waits for the queued calls, and leaves the storage to the caller.
  void release() noexcept;

  /// Call these before and after queueing work that uses the storage. With `follows_uses`, the work
  /// comes after all queued calls.
  void begin(Stream stream, bool follows_uses) const;
  void note_use(Stream stream);

 private:
  bool give_back_in_order() noexcept;

  std::shared_ptr<Core> core_;
  Storage storage_;
  Lease lease_;
  Stream stream_;  // Only with a lease.
  std::function<void(void*)> deleter_;
  std::vector<Mark> uses_;  // The latest on each stream. The history does not number them.
};

}  // namespace copyplan::detail::inline runtime

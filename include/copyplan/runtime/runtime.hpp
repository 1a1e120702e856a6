#pragma once

#include <functional>
#include <map>
#include <memory>

#include "copyplan/backends/backend.hpp"

namespace copyplan {

// The inner namespace keeps the names of the runtime apart from those of the planner.
namespace detail::inline runtime {
class Core;
}

struct RuntimeOptions {
  /// The most bytes that arrays and buffers may take in a memory; by default all there are.
  std::map<Memory, std::uint64_t> budgets{};
  /// Called when an array is destroyed and its results cannot reach the caller's memory. It must
  /// not throw. By default the error is printed and the program ends; `flush` first to catch it.
  std::function<void(const Error&)> on_lost_results{};
};

struct LinkCounters {
  std::uint64_t copies = 0;
  std::uint64_t bytes = 0;
  std::uint64_t evictions = 0;  ///< Replicas in the link's source that made room, towards `host`.

  bool operator==(const LinkCounters&) const = default;
};

/// Owns the budgets and the order of work for a set of arrays and buffers. Any thread may use it
/// and its arrays. The backend must outlive them all.
class Runtime {
 public:
  explicit Runtime(Backend& backend, RuntimeOptions options = {});

  [[nodiscard]] Backend& backend() const;
  /// Waits for the work of all closed accesses, and throws if any of it failed.
  void synchronize() const;
  /// Evicts at once what a lower budget has no room for.
  void set_budget(Memory memory, std::uint64_t bytes) const;
  /// Frees the memory that is kept for reuse, once the work on it has finished.
  void trim() const;
  /// What arrays and buffers hold, without what is kept for reuse.
  [[nodiscard]] std::uint64_t used_bytes(Memory memory) const;
  /// By source and destination.
  [[nodiscard]] std::map<std::pair<Memory, Memory>, LinkCounters> counters() const;

  /// For arrays and buffers.
  [[nodiscard]] const std::shared_ptr<detail::Core>& core() const { return core_; }

 private:
  std::shared_ptr<detail::Core> core_;
};

}  // namespace copyplan

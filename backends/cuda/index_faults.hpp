#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <map>
#include <mutex>
#include <vector>

#include "cuda/calls.hpp"
#include "cuda/kernels/memory.hpp"

namespace copyplan::cuda {

/// Carries word of an index out of range from a kernel to its stream's next fence.
///
/// The work between two fences has a ticket, which a kernel writes into the ticket's cell of pinned
/// memory. Cells need no clearing, as no ticket is given twice. A graph can run on any stream, so
/// all graphs share one ticket, and the first fence that is seen to pass reports it.
class IndexFaults {
 public:
  using Tickets = std::vector<std::uint64_t>;
  struct Slip {
    Address cell = 0;
    std::uint64_t ticket = 0;
  };

  /// For work that is about to be queued.
  Slip issue(const Queue& queue, bool capturing) {
    const std::lock_guard lock(mutex_);
    if (!memory_) {
      memory_ = allocate_pinned(kCells * sizeof(std::uint64_t));
      std::memset(memory_.get(), 0, kCells * sizeof(std::uint64_t));
      cells_ = reinterpret_cast<std::uint64_t*>(memory_.get());
    }
    std::uint64_t ticket = kGraphs;
    if (!capturing) {
      Open& open = open_[queue.id()];
      if (open.own == 0) open.own = ++issued_;
      ticket = open.own;
    }
    return {std::bit_cast<Address>(&cell_of(ticket)), ticket};
  }

  /// Takes the tickets of the stream's work since its previous fence.
  void collect(const Queue& queue, Tickets& tickets) {
    tickets.clear();
    if (cells_ == nullptr) return;
    const std::lock_guard lock(mutex_);
    if (open_.empty()) return;
    auto node = open_.extract(queue.id());
    if (node.empty()) return;
    tickets = node.mapped().awaited;
    if (node.mapped().own != 0) tickets.push_back(node.mapped().own);
  }

  /// The stream waits for a fence with these tickets, so its own next fence answers for them too.
  void inherit(const Queue& queue, const Tickets& tickets) {
    if (tickets.empty()) return;
    const std::lock_guard lock(mutex_);
    Tickets& awaited = open_[queue.id()].awaited;
    awaited.insert(awaited.end(), tickets.begin(), tickets.end());
    std::ranges::sort(awaited);
    awaited.erase(std::ranges::unique(awaited).begin(), awaited.end());
    // Streams that wait for each other for ever must not pass on an ever longer list.
    if (awaited.size() > kMostAwaited) awaited.erase(awaited.begin(), awaited.end() - kMostAwaited);
  }

  /// Whether work with these tickets, which has finished, or a graph met a bad index.
  [[nodiscard]] bool any(const Tickets& tickets) {
    if (cells_ == nullptr) return false;
    const auto is_written = [&](std::uint64_t ticket) {
      return std::atomic_ref(cell_of(ticket)).load() == ticket;
    };
    const bool in_graph = is_written(kGraphs) && std::atomic_ref(cell_of(kGraphs)).exchange(0) != 0;
    return in_graph || std::ranges::any_of(tickets, is_written);
  }

 private:
  static constexpr std::size_t kCells = 8192;
  static constexpr std::size_t kMostAwaited = 64;
  static constexpr std::uint64_t kGraphs = ~std::uint64_t{0};

  struct Open {
    std::uint64_t own = 0;
    Tickets awaited;
  };

  [[nodiscard]] std::uint64_t& cell_of(std::uint64_t ticket) const {
    return cells_.load()[ticket == kGraphs ? 0 : 1 + ticket % (kCells - 1)];
  }

  std::mutex mutex_;
  PinnedBytes memory_;
  std::atomic<std::uint64_t*> cells_ = nullptr;  // To be read without the mutex.
  std::uint64_t issued_ = 0;
  std::map<std::uint64_t, Open> open_;  // By stream id.
};

}  // namespace copyplan::cuda

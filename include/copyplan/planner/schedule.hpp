#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "copyplan/planner/request.hpp"

namespace copyplan {

namespace detail {
struct ScheduleAccess;
}

struct Step;

/// No schedule holds more copies.
inline constexpr std::uint64_t kMaxCopies = std::uint64_t{1} << 24;

struct Copy {
  ReplicaId from = 0;
  ReplicaId to = 0;
  Box range{};
  std::uint64_t from_offset = 0;  ///< Bytes from the start of the source's storage.
  std::uint64_t to_offset = 0;
  std::uint64_t bytes = 0;
  std::uint32_t dims = 1;   ///< The fewest dimensions of one strided copy; see `strided`.
  std::uint32_t round = 0;  ///< A copy waits for all copies of earlier rounds.

  bool operator==(const Copy&) const = default;
};

/// The copies of one step. Running them in the listed order is safe, and so is any order, or all at
/// once, that respects rounds and `after`. A plain value: it points to nothing.
class Schedule {
 public:
  [[nodiscard]] auto begin() const { return copies_.begin(); }
  [[nodiscard]] auto end() const { return copies_.end(); }
  [[nodiscard]] std::size_t size() const { return copies_.size(); }
  [[nodiscard]] bool empty() const { return copies_.empty(); }
  const Copy& operator[](std::size_t index) const { return copies_[index]; }

  /// The earlier copies that copy `index` waits for.
  [[nodiscard]] std::span<const std::uint32_t> after(std::size_t index) const {
    if (index >= wait_ends_.size()) return {};
    const std::size_t first = index == 0 ? 0 : wait_ends_[index - 1];
    return std::span(waits_).subspan(first, wait_ends_[index] - first);
  }
  /// Whether all copies may run at once.
  [[nodiscard]] bool is_flat() const { return waits_.empty() && rounds() <= 1; }
  [[nodiscard]] std::uint32_t rounds() const { return empty() ? 0 : copies_.back().round + 1; }
  /// The copies of one round, which are listed together.
  [[nodiscard]] std::span<const Copy> round(std::uint32_t number) const {
    return std::ranges::equal_range(copies_, number, {}, &Copy::round);
  }

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  /// The summed cost of the copies.
  [[nodiscard]] double cost_ns() const { return cost_ns_; }
  /// When the last copy ends, if each memory sends one copy and receives one copy at a time.
  [[nodiscard]] double finish_ns() const { return finish_ns_; }
  /// Whether the planner has proved that no schedule of direct copies serves the goal better.
  [[nodiscard]] bool optimal() const { return optimal_; }

  /// Builds a schedule of your own, for `verify` or a backend. No directory will commit it.
  void add(const Copy& copy, std::span<const std::uint32_t> after = {});

  /// Compares the copies and their waits.
  bool operator==(const Schedule& other) const {
    return copies_ == other.copies_ && waits_ == other.waits_ && wait_ends_ == other.wait_ends_;
  }

 private:
  friend struct detail::ScheduleAccess;

  // What committing the schedule does, and to which state of which directory.
  struct Effect {
    std::uintptr_t directory = 0;
    std::uint64_t epoch = 0;
    Operation op = Operation::read;
    ReplicaId replica = 0;
    bool fills_ranges = false;  // The copies give `replica` all of `ranges`, and nothing else.
    std::vector<Box> ranges;
    std::shared_ptr<const Step> step;  // Only while the directory records.
  };

  std::vector<Copy> copies_;
  std::vector<std::uint32_t> waits_;
  std::vector<std::size_t> wait_ends_;  // Stops at the last copy that has waits.
  std::uint64_t bytes_ = 0;
  double cost_ns_ = 0;
  double finish_ns_ = 0;
  bool optimal_ = false;
  Effect effect_;
};

}  // namespace copyplan

#pragma once

#include <cstdint>
#include <iterator>
#include <memory>
#include <ranges>
#include <span>
#include <vector>

#include "copyplan/planner/request.hpp"
#include "copyplan/planner/strided.hpp"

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

/// Copies in one dimension from one replica to another, by their ranges alone.
struct CopyList {
  ReplicaId from = 0;
  ReplicaId to = 0;
  Index from_origin = 0;  ///< Where the source's window begins.
  Index to_origin = 0;
  std::uint64_t element_bytes = 1;
  std::vector<Range> ranges;  ///< Ascending and disjoint.

  [[nodiscard]] Copy copy_of(Range range) const {
    return {from,
            to,
            range,
            (range.begin - from_origin) * element_bytes,
            (range.begin - to_origin) * element_bytes,
            range.size() * element_bytes};
  }
};

class Schedule;

class CopyIterator {
 public:
  using iterator_category = std::input_iterator_tag;
  using iterator_concept = std::forward_iterator_tag;
  using value_type = Copy;
  using difference_type = std::ptrdiff_t;

  CopyIterator() = default;
  CopyIterator(const Schedule& schedule, std::size_t index) : schedule_(&schedule), index_(index) {}

  Copy operator*() const;
  CopyIterator& operator++() { return ++index_, *this; }
  CopyIterator operator++(int) { return {*schedule_, index_++}; }
  difference_type operator-(const CopyIterator& other) const {
    return static_cast<difference_type>(index_ - other.index_);
  }
  bool operator==(const CopyIterator&) const = default;

 private:
  const Schedule* schedule_ = nullptr;
  std::size_t index_ = 0;
};

/// The copies of one step. Running them in the listed order is safe, and so is any order, or all at
/// once, that respects rounds and `after`. A plain value: it points to nothing. It gives its copies
/// by value too, so keep a copy's index and not its address.
class Schedule {
 public:
  [[nodiscard]] CopyIterator begin() const { return {*this, 0}; }
  [[nodiscard]] CopyIterator end() const { return {*this, size()}; }
  [[nodiscard]] std::size_t size() const { return copies_.size() + list_.ranges.size(); }
  [[nodiscard]] bool empty() const { return copies_.empty() && list_.ranges.empty(); }
  Copy operator[](std::size_t index) const {
    return copies_.empty() ? list_.copy_of(list_.ranges[index]) : copies_[index];
  }

  /// All the copies, where the planner had one source to take them from and nothing to decide;
  /// otherwise null. A long schedule is several times faster to read this way.
  [[nodiscard]] const CopyList* list() const { return list_.ranges.empty() ? nullptr : &list_; }

  /// All the copies as one array: the schedule's own, or else written to `room`.
  [[nodiscard]] std::span<const Copy> as_array(std::vector<Copy>& room) const;

  /// The earlier copies that copy `index` waits for.
  [[nodiscard]] std::span<const std::uint32_t> after(std::size_t index) const {
    if (index >= wait_ends_.size()) return {};
    const std::size_t first = index == 0 ? 0 : wait_ends_[index - 1];
    return std::span(waits_).subspan(first, wait_ends_[index] - first);
  }
  /// Whether all copies may run at once.
  [[nodiscard]] bool is_flat() const { return waits_.empty() && rounds() <= 1; }
  [[nodiscard]] std::uint32_t rounds() const {
    return empty() ? 0 : copies_.empty() ? 1 : copies_.back().round + 1;
  }
  /// The copies of one round, which are listed together.
  [[nodiscard]] std::ranges::subrange<CopyIterator> round(std::uint32_t number) const;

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
  bool operator==(const Schedule& other) const;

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

  std::vector<Copy> copies_;  // Either these or the list is empty.
  CopyList list_;
  std::vector<std::uint32_t> waits_;
  std::vector<std::size_t> wait_ends_;  // Stops at the last copy that has waits.
  std::uint64_t bytes_ = 0;
  double cost_ns_ = 0;
  double finish_ns_ = 0;
  bool optimal_ = false;
  Effect effect_;
};

inline Copy CopyIterator::operator*() const { return (*schedule_)[index_]; }

}  // namespace copyplan

#pragma once

#include <cstdint>
#include <iterator>
#include <memory>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "copyplan/planner/region.hpp"
#include "copyplan/planner/request.hpp"
#include "copyplan/planner/strided.hpp"

namespace copyplan {

namespace detail {
struct Identity;
struct ScheduleAccess;
class ScheduleWriter;
}  // namespace detail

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

/// Copies that follow each other in a schedule, and have one source, destination and round.
struct CopyGroup {
  ReplicaId from = 0;
  ReplicaId to = 0;
  std::uint32_t round = 0;
  std::size_t first = 0;  ///< The index of its first copy.
  BoxSpan boxes{};        ///< One for each copy. It borrows from the schedule.
};

class Schedule;

class CopyIterator {
 public:
  using iterator_category = std::input_iterator_tag;
  using iterator_concept = std::forward_iterator_tag;
  using value_type = Copy;
  using difference_type = std::ptrdiff_t;

  CopyIterator() = default;
  CopyIterator(const Schedule& schedule, std::size_t index);

  Copy operator*() const;
  CopyIterator& operator++();
  CopyIterator operator++(int) {
    const CopyIterator before = *this;
    ++*this;
    return before;
  }
  difference_type operator-(const CopyIterator& other) const {
    return static_cast<difference_type>(index_ - other.index_);
  }
  bool operator==(const CopyIterator& other) const { return index_ == other.index_; }

 private:
  const Schedule* schedule_ = nullptr;
  std::size_t index_ = 0;
  std::size_t group_ = 0;
};

/// The copies of one step. Running them in the listed order is safe, and so is any order, or all at
/// once, that respects rounds and `after`. It is a value, and may outlive its directory.
///
/// It stores groups of boxes, and makes each `Copy` when asked, so keep a copy's index and not its
/// address. A long schedule is fastest to read by its `groups`.
class Schedule {
 public:
  [[nodiscard]] CopyIterator begin() const { return {*this, 0}; }
  [[nodiscard]] CopyIterator end() const { return {*this, size()}; }
  [[nodiscard]] std::size_t size() const { return empty() ? 0 : groups_[group_count_ - 1].end; }
  [[nodiscard]] bool empty() const { return group_count_ == 0; }
  Copy operator[](std::size_t index) const { return *CopyIterator(*this, index); }

  [[nodiscard]] CopyGroup group(std::size_t index) const {
    const Group& own = groups_[index];
    const std::size_t first = index == 0 ? 0 : groups_[index - 1].end;
    return {
        own.from, own.to, own.round, first, {&axes_->axes[first * rank_], own.end - first, rank_}};
  }
  /// All groups, in the order of their copies.
  [[nodiscard]] auto groups() const {
    return std::views::iota(std::size_t{0}, std::size_t{group_count_}) |
           std::views::transform([this](std::size_t index) { return group(index); });
  }
  /// What a group copies, as a region that shares its boxes and may outlive the schedule.
  [[nodiscard]] Region region(const CopyGroup& group) const;
  /// The box of each copy.
  [[nodiscard]] BoxSpan boxes() const {
    return {empty() ? nullptr : axes_->axes.data(), size(), rank_};
  }
  /// The layout that a copy's source or destination was planned with. Null in a schedule of your
  /// own.
  [[nodiscard]] const Layout* layout(ReplicaId replica) const;

  /// All the copies as one array, which is written to `room`.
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
    return empty() ? 0 : groups_[group_count_ - 1].round + 1;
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
  friend class CopyIterator;
  friend struct detail::ScheduleAccess;
  friend class detail::ScheduleWriter;

  // A number that a move leaves at zero, as it leaves the lists that the number refers to empty.
  class Count {
   public:
    Count(std::size_t value = 0) : value_(value) {}
    Count(const Count&) = default;
    Count& operator=(const Count&) = default;
    Count(Count&& other) noexcept : value_(std::exchange(other.value_, 0)) {}
    Count& operator=(Count&& other) noexcept {
      value_ = std::exchange(other.value_, 0);
      return *this;
    }
    operator std::size_t() const { return value_; }

   private:
    std::size_t value_;
  };

  struct Group {
    ReplicaId from;
    ReplicaId to;
    std::uint32_t round;
    std::uint32_t end;  // One past the index of its last copy.
  };
  struct Party {  // A replica that the copies may name.
    ReplicaId id;
    Layout layout;
  };
  struct Stated {  // What `add` was told about a copy, right or wrong.
    std::uint64_t from_offset;
    std::uint64_t to_offset;
    std::uint64_t bytes;
    std::uint32_t dims;
  };
  struct Reader {  // Of several that read together.
    ReplicaId replica;
    std::size_t end;  // One past the index of its last range.
  };
  // What committing the schedule does, and to which state of which directory.
  struct Effect {
    std::shared_ptr<detail::Identity> directory;
    std::uint64_t serial = 0;  // Tells the directory's schedules apart.
    std::uint64_t epoch = 0;   // These two are the directory's, at the time of planning.
    std::uint64_t placements = 0;
    Operation op = Operation::read;
    ReplicaId replica = 0;
    bool fills_ranges = false;  // The copies give `replica` all of `ranges`, and nothing else.
    std::vector<Range> ranges;  // The request's, packed. The list only grows.
    std::size_t range_count = 0;
    std::vector<Reader> readers;       // Empty if all ranges are `replica`'s.
    std::shared_ptr<const Step> step;  // Only while the directory records.
  };

  [[nodiscard]] Copy copy_at(std::size_t index, const Group& group) const;
  void state_all();

  // The three lists only grow, so that planning into them again writes each place once.
  detail::AxesOwner axes_;
  std::vector<Group> groups_;
  std::vector<Party> parties_;  // By ascending id.
  Count group_count_;
  Count party_count_;
  std::size_t rank_ = 1;
  std::vector<Stated> stated_;  // For each copy, or for none if the layouts tell.
  std::vector<std::uint32_t> waits_;
  std::vector<std::size_t> wait_ends_;  // Stops at the last copy that has waits.
  std::uint64_t bytes_ = 0;
  double cost_ns_ = 0;
  double finish_ns_ = 0;
  bool optimal_ = false;
  Effect effect_;
};

inline Copy CopyIterator::operator*() const {
  return schedule_->copy_at(index_, schedule_->groups_[group_]);
}

inline CopyIterator& CopyIterator::operator++() {
  ++index_;
  if (index_ == schedule_->groups_[group_].end) ++group_;
  return *this;
}

}  // namespace copyplan

#pragma once

#include <span>
#include <vector>

#include "copyplan/backends/backend.hpp"
#include "copyplan/planner/schedule.hpp"

namespace copyplan {

/// Where a replica's bytes are. Several replicas may lie in one allocation, each with a storage
/// that begins at its own first element.
struct Placement {
  Storage storage;
  Layout layout;
};

/// Schedules with addresses: waves of transfers, each of which waits only for the waves before it.
/// Once warm, binding allocates nothing.
class BoundSchedule {
 public:
  BoundSchedule() = default;
  BoundSchedule(BoundSchedule&&) noexcept = default;
  BoundSchedule& operator=(BoundSchedule&&) noexcept = default;

  /// `placements` has an entry for each replica, by id. Several schedules, of different arrays, may
  /// be added; they then share their waves. Throws, and adds nothing, if a layout is not the one
  /// that the schedule was planned with, or a storage is too small.
  void add(const Schedule& schedule, std::span<const Placement> placements);
  void clear();

  [[nodiscard]] std::size_t waves() const { return wave_count_; }
  [[nodiscard]] std::span<const Transfer> wave(std::size_t index) const { return waves_[index]; }
  /// The wave of a copy of the schedule that was added last.
  [[nodiscard]] std::uint32_t wave_of(std::size_t copy) const {
    return copy < wave_of_.size() ? wave_of_[copy] : 0;
  }

  /// One submission for each wave. A safe schedule needs no check for overlaps, and gets none.
  void submit(Backend& backend, Stream stream) const;

 private:
  struct Entry {        // A whole group or, where there are several waves, one copy.
    std::uint64_t key;  // Wave, destination, source.
    std::uint32_t first;
    std::uint32_t count;
  };
  struct Sender {
    std::uint32_t wave = 0;
    std::uint64_t bytes = 0;
  };

  void assign_waves(const Schedule& schedule, std::span<const Placement> placements);
  void list_entries(const Schedule& schedule);
  std::vector<Block>& next_list();
  std::vector<Transfer>& wave_for(std::size_t index);

  std::vector<std::vector<Transfer>> waves_;
  std::size_t wave_count_ = 0;
  std::vector<std::vector<Block>> lists_;  // One for each schedule; the transfers point into them.
  std::size_t list_count_ = 0;
  std::vector<std::uint32_t> wave_of_;
  std::vector<Sender> senders_;
  std::vector<Entry> entries_;
  std::vector<Entry> spare_entries_;
};

/// Binds a schedule and submits it.
void submit(Backend& backend, const Schedule& schedule, std::span<const Placement> placements,
            Stream stream);

}  // namespace copyplan

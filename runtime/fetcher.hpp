#pragma once

#include "copyplan/planner/planner.hpp"
#include "history.hpp"

namespace copyplan::detail {

/// Reads of one array.
struct Reads {
  ArrayState* array;
  std::span<const Request> requests;
  Uninitialized uninitialized = Uninitialized::refuse;
  const Work* reader = nullptr;  ///< The open accesses that they are for.
};

/// Plans and submits the copies that reads need, for one call at a time.
class Fetcher {
 public:
  explicit Fetcher(Core& core) : core_(core) {}

  /// See `Core::fetch`.
  bool fetch(std::span<const Reads> reads, Stream stream);

  [[nodiscard]] bool is_idle() const { return is_idle_; }

 private:
  struct Planned {
    ArrayState* array = nullptr;
    std::shared_ptr<Schedule> schedule;  // A region may keep it, for its list.
  };
  struct Ends {
    std::size_t key;  // Source and destination.
    std::size_t copy;
  };
  struct Traffic {
    LinkCounters* link;
    std::uint64_t copies;
    std::uint64_t bytes;
  };

  [[nodiscard]] std::span<const Planned> planned() const {
    return std::span(schedules_).first(planned_);
  }
  Schedule& next_schedule(ArrayState& array);
  void plan(const Reads& reads, Schedule& schedule);
  bool plan_apart(const Reads& reads);
  void add_touches(const Planned& planned);
  bool submit(Stream stream);
  void commit(std::span<const Touch> touches, bool is_disturbed);

  Core& core_;
  bool is_idle_ = true;
  Work work_;

  Planner planner_;
  Options options_;
  std::vector<Planned> schedules_;
  std::size_t planned_ = 0;
  std::vector<Ends> order_;
  std::vector<Ends> spare_order_;
  BoundSchedule bound_;
  std::vector<Traffic> traffic_;
};

}  // namespace copyplan::detail

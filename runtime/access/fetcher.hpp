#pragma once

#include "copyplan/planner/planner.hpp"
#include "order/history.hpp"
#include "order/lanes.hpp"

namespace copyplan::detail::inline runtime {

/// Elements that a replica is to hold.
struct Need {
  std::shared_ptr<Resident> resident;
  Region region;
};

/// Needs of one array. A replica may have several.
struct Reads {
  ArrayState* array;
  std::span<const Need> needs;
  Uninitialized uninitialized = Uninitialized::refuse;
  const Opening* reader = nullptr;  ///< The open accesses that they are for.
};

/// Plans and submits the copies that reads need, for one call at a time.
class Fetcher {
 public:
  explicit Fetcher(Core& core) : core_(core) {}

  /// Queues the copies as one submission, after the work that they conflict with. Submissions of
  /// those elements, or to that stream, have been waited for. With `may_use_lane` a large upload
  /// goes to a lane in place of the stream.
  ///
  /// Returns whether others have had a turn since it submitted; before that, it may start over.
  bool fetch(std::span<const Reads> reads, Stream stream, bool may_use_lane);

  [[nodiscard]] bool is_idle() const { return is_idle_; }

 private:
  struct Planned {
    ArrayState* array = nullptr;
    Schedule schedule;
  };
  // Copies from one replica to another.
  struct Traffic {
    Memory to;
    std::uint64_t copies;
    std::uint64_t bytes;
    LinkCounters* link;
    bool is_upload;
  };

  [[nodiscard]] std::span<const Planned> planned() const {
    return std::span(schedules_).first(planned_);
  }
  Schedule& next_schedule(ArrayState& array);
  void plan(const Reads& reads, Schedule& schedule);
  bool plan_apart(const Reads& reads);
  void add_touches(const Planned& planned);
  Lane upload_lane(Stream stream);
  void arrive(bool is_disturbed);

  Core& core_;
  bool is_idle_ = true;
  Work work_;

  Planner planner_;
  Options options_;
  std::vector<Request> requests_;
  std::vector<Planned> schedules_;
  std::size_t planned_ = 0;
  BoundSchedule bound_;
  std::vector<Traffic> traffic_;
};

/// Throws `uninitialized` for elements that no replica holds, and says whether they were lost.
[[noreturn]] void refuse_uninitialized(const ArrayState& array, const Box& box);

}  // namespace copyplan::detail::inline runtime

#pragma once

#include "caps/fitter.hpp"
#include "routing/joint.hpp"
#include "schedule_writer.hpp"
#include "solver/line_caps.hpp"

namespace copyplan::detail {

/// Plans one step against a state: checks it, picks the method, and writes the schedule.
class StepPlanner {
 public:
  explicit StepPlanner(std::pmr::memory_resource* memory) : memory_(memory), sets_(memory) {}

  void plan(const State& state, const Request& request, const Options& options, Schedule& out);
  void plan_together(const State& state, std::span<const Request> reads, const Options& options,
                     Schedule& out);

 private:
  void begin(const State& state, const Options& options);
  [[nodiscard]] Task task_for(ReplicaId to, BoxSpan wanted) const;
  [[nodiscard]] Problem problem_of(std::span<const Task> tasks) const {
    return {*state_, *options_, senders_, tasks};
  }
  Task eviction_task(const Request& request);
  void list_tasks(std::span<const Request> reads);
  bool plan_direct(const Task& task, Schedule& out);
  void plan_exactly(const Task& task, Schedule& out);
  void plan_heuristically(const Task& task, Schedule& out);
  bool plan_shortcut(const Task& task, Schedule& out);
  [[nodiscard]] bool needs_fitting(std::size_t copies) const;
  [[nodiscard]] bool fills_ranges(bool is_direct) const;
  void write_stretches(std::span<const Stretch> stretches, bool optimal, Schedule& out);
  void assign_rounds(std::span<const Move> moves);
  std::span<const ReplicaId> parties_of(std::span<const Move> moves);
  void write_moves(bool optimal, Schedule& out);
  void write_draft(Draft& draft, Schedule& out);

  std::pmr::memory_resource* memory_;
  HolderSets sets_;
  Senders senders_;
  DirectSolver direct_{sets_, senders_, memory_};
  CappedLine capped_line_;
  CapFitter fitter_;
  JointPlanner joint_{direct_, fitter_, sets_, memory_};

  const State* state_ = nullptr;
  const Options* options_ = nullptr;
  ScheduleWriter::Purpose purpose_;
  ReplicaId to_ = 0;  // The destination of a direct plan.
  BoxSpan keep_;
  BoxList ranges_room_;  // These two hold the caller's lists, where they are not in normal form.
  BoxList keep_room_;
  BoxList wanted_;  // What the tasks want, where that is not the request's ranges.
  BoxList united_reads_;
  Roster parties_;
  std::vector<Task> tasks_;
  std::vector<const Request*> reads_;
  std::vector<ScheduleWriter::Reader> readers_;
  std::vector<Move> moves_;
  std::vector<std::uint32_t> rounds_;
};

}  // namespace copyplan::detail

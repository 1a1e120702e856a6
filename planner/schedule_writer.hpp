#pragma once

#include "common/room.hpp"
#include "solver/cost.hpp"
#include "state/state.hpp"

namespace copyplan::detail {

/// Writes every schedule that the planner makes. Only the constructor can throw, and the schedule
/// is then as it was. After it come the copies and their waits, in order, and then `finish`.
class ScheduleWriter {
 public:
  /// What committing the schedule is to do, beyond recording its copies.
  struct Purpose {
    Operation op = Operation::read;
    ReplicaId replica = 0;
    BoxSpan ranges{};
  };
  struct Totals {
    std::uint64_t bytes = 0;
    Cost cost = 0;
    Cost finish = 0;
    bool optimal = false;
  };

  /// `parties` ascend, and include every source and destination. `fills_ranges` says that the
  /// copies give the purpose's replica all that it lacks of the ranges, and nothing else to anyone.
  ScheduleWriter(Schedule& out, const State& state, const Purpose& purpose, bool fills_ranges,
                 std::size_t copies, std::size_t waits, std::span<const ReplicaId> parties)
      : out_(out), rank_(state.shape.rank()) {
    if (copies > kMaxCopies) [[unlikely]] {
      refuse_copy_count();
    }
    const bool is_read = purpose.op == Operation::read;
    // Committing a read changes either its few ranges or its many copies, whichever is less work.
    fills_ranges = fills_ranges && (!is_read || purpose.ranges.size() <= 2 * copies);
    const std::size_t range_count = is_read && !fills_ranges ? 0 : purpose.ranges.size();
    make_room_for(copies, waits, parties.size(), range_count);

    for (std::size_t i = 0; i < parties.size(); ++i) {
      out.parties_[i] = {parties[i], state.slots[parties[i]].layout};
    }
    out.party_count_ = parties.size();
    out.rank_ = rank_;
    out.stated_.clear();
    out.waits_.clear();
    out.wait_ends_.clear();
    next_axes_ = copies > 0 ? out.axes_->axes.data() : nullptr;
    groups_ = out.groups_.data();

    auto& effect = out.effect_;
    if (effect.directory != state.identity) effect.directory = state.identity;
    if (state.identity && (copies > 0 || !is_read)) {
      effect.serial = state.identity->schedules_planned.fetch_add(1, std::memory_order_relaxed) + 1;
    }
    effect.epoch = state.epoch;
    effect.placements = state.placements;
    effect.op = purpose.op;
    effect.replica = purpose.replica;
    effect.fills_ranges = fills_ranges;
    effect.range_count = range_count;
    for (std::size_t i = 0; i < range_count * rank_; ++i)
      effect.ranges[i] = purpose.ranges.axes(0)[i];
    effect.step.reset();
  }

  /// Adds the copy of `box`, with `along` in place of its range on one axis. A new group begins
  /// where the boxes stop ascending, so that each group is a region. No branch depends on the
  /// source, which a processor could not predict.
  void add(ReplicaId from, ReplicaId to, std::uint32_t round, const Box& box, std::size_t axis,
           Range along) {
    for (std::size_t i = 0; i < rank_; ++i) next_axes_[i] = i == axis ? along : box[i];
    const Index begin = axis == 0 ? along.begin : box[0].begin;
    next_axes_ += rank_;
    group_count_ += (((from ^ last_.from) | (to ^ last_.to) | (round ^ last_.round)) != 0) |
                    (begin < last_begin_);
    last_ = {from, to, round, last_.end + 1};
    last_begin_ = begin;
    groups_[group_count_ - 1] = last_;
  }
  void add(const Move& move, std::uint32_t round) {
    add(move.from, move.to, round, move.box, 0, move.box[0]);
  }

  void add_wait(std::uint32_t copy, std::uint32_t after) {
    out_.wait_ends_.resize(copy + std::size_t{1}, out_.waits_.size());
    out_.waits_.push_back(after);
    ++out_.wait_ends_.back();
  }

  void finish(const Totals& totals) {
    out_.group_count_ = group_count_;
    out_.bytes_ = totals.bytes;
    out_.cost_ns_ = to_nanoseconds(totals.cost);
    out_.finish_ns_ = totals.finish == totals.cost ? out_.cost_ns_ : to_nanoseconds(totals.finish);
    out_.optimal_ = totals.optimal;
  }

  [[noreturn]] static void refuse_copy_count() {
    fail(ErrorCode::too_large, "the schedule would have more than ", kMaxCopies,
         " copies; request less at once, or raise max_copy_bytes");
  }

 private:
  void make_room_for(std::size_t copies, std::size_t waits, std::size_t parties,
                     std::size_t ranges) {
    grow_to(out_.groups_, copies);
    grow_to(out_.parties_, parties);
    grow_to(out_.effect_.ranges, ranges * rank_);
    if (waits > 0) {
      make_room(out_.waits_, waits);
      make_room(out_.wait_ends_, copies);
    }
    if (copies == 0) return;
    // This comes last, since it lets go of boxes that regions or other schedules still share.
    if (!out_.axes_ || out_.axes_->use_count() > 1) [[unlikely]] {
      out_.axes_ = new SharedAxes(std::vector<Range>(copies * rank_));
    }
    grow_to(out_.axes_->axes, copies * rank_);
  }

  Schedule& out_;
  std::size_t rank_;
  Range* next_axes_;
  Schedule::Group* groups_;
  std::size_t group_count_ = 0;
  Schedule::Group last_{0, 0, 0, 0};  // No copy goes from a replica to itself, so none joins this.
  Index last_begin_ = 0;
};

}  // namespace copyplan::detail

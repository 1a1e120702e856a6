#pragma once

#include "common/room.hpp"
#include "common/with_rank.hpp"
#include "solver/cost.hpp"
#include "state/state.hpp"

namespace copyplan::detail {

/// Writes every schedule that the planner makes. Only the constructor can throw, and the schedule
/// is then as it was. After it come `add_copies`, the waits in order, and `finish`.
class ScheduleWriter {
 public:
  using Reader = Schedule::Reader;
  /// What committing the schedule is to do, beyond recording its copies.
  struct Purpose {
    Operation op = Operation::read;
    ReplicaId replica = 0;
    BoxSpan ranges{};
    std::span<const Reader> readers{};  ///< Whose the ranges are, if they are not all `replica`'s.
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
    const std::size_t range_count = purpose.ranges.size();
    make_room(out.effect_.readers, purpose.readers.size());
    make_room_for(copies, waits, parties.size(), range_count);

    write_parties(state, parties);
    out.rank_ = rank_;
    out.group_count_ = 0;
    out.stated_.clear();
    out.waits_.clear();
    out.wait_ends_.clear();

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
    const std::span axes(purpose.ranges.axes(0), range_count * rank_);
    if (axes.size() == 1) {  // The usual single range is not worth a call.
      effect.ranges[0] = axes[0];
    } else {
      std::ranges::copy(axes, effect.ranges.begin());
    }
    effect.readers.clear();
    for (const Reader& reader : purpose.readers) effect.readers.push_back(reader);
    effect.step.reset();
  }

  /// One copy: `box`, with `along` in place of its range on one axis.
  struct Item {
    ReplicaId from;
    ReplicaId to;
    std::uint32_t round;
    const Box& box;
    std::size_t axis;
    Range along;
  };

  /// Writes the copies that `item_at(index)` gives. A new group also begins where the boxes stop
  /// ascending, so that each group is a region. No branch depends on the source, which a processor
  /// could not predict.
  void add_copies(std::size_t count, auto item_at) {
    if (count == 0) return;
    with_rank(rank_, [&](auto rank) {
      Range* axes = out_.axes_->axes.data();
      Schedule::Group* const groups = out_.groups_.data();
      std::size_t group_count = 0;
      Schedule::Group last{0, 0, 0, 0};  // No copy goes from a replica to itself, so none joins it.
      Index last_begin = 0;
      for (std::uint32_t index = 0; index < count; ++index, axes += rank) {
        const Item item = item_at(index);
        if (rank > 1) {
          for (std::size_t axis = 0; axis < rank; ++axis) axes[axis] = item.box[axis];
        }
        Range& along = axes[rank > 1 ? item.axis : 0];
        along.begin = item.along.begin;
        along.end = item.along.end;
        const Index begin = rank == 1 || item.axis == 0 ? item.along.begin : item.box[0].begin;
        const bool is_unlike =
            ((item.from ^ last.from) | (item.to ^ last.to) | (item.round ^ last.round)) != 0;
        group_count += is_unlike | (begin < last_begin);
        last = {item.from, item.to, item.round, index + 1};
        last_begin = begin;
        Schedule::Group& group =
            groups[group_count - 1];  // By fields: a copy of `last` would stall.
        group.from = item.from;
        group.to = item.to;
        group.round = item.round;
        group.end = index + 1;
      }
      out_.group_count_ = group_count;
    });
  }

  /// `rounds` has each move's round, or is empty.
  void add_moves(std::span<const Move> moves, std::span<const std::uint32_t> rounds) {
    add_copies(moves.size(), [&](std::size_t index) {
      const auto& [box, from, to] = moves[index];
      return Item{from, to, rounds.empty() ? 0 : rounds[index], box, 0, box[0]};
    });
  }

  void add_wait(std::uint32_t copy, std::uint32_t after) {
    out_.wait_ends_.resize(copy + std::size_t{1}, out_.waits_.size());
    out_.waits_.push_back(after);
    ++out_.wait_ends_.back();
  }

  void finish(const Totals& totals) {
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

  // A schedule that is planned into again mostly has the layouts already.
  void write_parties(const State& state, std::span<const ReplicaId> parties) {
    const std::span known(out_.parties_.data(), out_.party_count_);
    const bool are_current = state.identity && out_.effect_.directory == state.identity &&
                             out_.effect_.placements == state.placements;
    const bool has_all = known.size() == state.slots.size();
    if (are_current && (has_all || std::ranges::includes(known, parties, {}, &Schedule::Party::id)))
      return;
    for (std::size_t i = 0; i < parties.size(); ++i) {
      out_.parties_[i].id = parties[i];
      out_.parties_[i].layout = state.slots[parties[i]].layout;
    }
    out_.party_count_ = parties.size();
  }

  Schedule& out_;
  std::size_t rank_;
};

}  // namespace copyplan::detail

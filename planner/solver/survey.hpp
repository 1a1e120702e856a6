#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cells/mender.hpp"
#include "state/roster.hpp"
#include "state/state.hpp"

namespace copyplan::detail {

/// A `Piece` of a problem that varies along one axis only.
struct Segment {
  Index begin;
  Index end;
  Holders sources;
  bool needed;
  std::uint8_t best_lane;  // Both belong to the line solver.
  std::uint8_t open_lanes;
};

/// Elements that must come from one source, because a relay has fetched them for this purpose.
struct Pin {
  Box box;
  ReplicaId source = 0;
};

/// What one destination is to be given. Its lists are in normal form.
struct Task {
  ReplicaId to = 0;
  BoxSpan wanted{};
  std::span<const Pin> pins{};  ///< Inside `wanted`.
  /// Bridging may cover `wanted` and these or, with `overfetch`, anything.
  BoxSpan also_allowed{};
  bool overfetch = false;
  BoxSpan keep{};
  const CellMap* gained = nullptr;  ///< Holders that earlier copies of this step have added.
};

/// Cuts a task into parts with constant holders. What it leaves out, no copy may touch.
///
/// Where those parts are in line, as ranges and whole rows are, they are *segments* along one axis.
/// Otherwise they are *pieces*.
class Survey {
 public:
  Survey(HolderSets& sets, std::pmr::memory_resource* memory)
      : sets_(sets), memory_(memory), mender_(memory), pieces_(memory) {}

  void take(const State& state, const Task& task, bool bridging);
  /// Gives the pieces a form that does not depend on the directory's cuts, which may be segments.
  void simplify();

  [[nodiscard]] bool is_line() const { return is_line_; }
  [[nodiscard]] std::span<Segment> segments() { return {segments_.data(), segment_count_}; }
  [[nodiscard]] Pieces& pieces() { return pieces_; }

  // A segment stands for `frame()`, with its own range along `axis()`.
  [[nodiscard]] const Box& frame() const { return frame_; }
  [[nodiscard]] std::size_t axis() const { return axis_; }
  [[nodiscard]] Box box_along(Range range) const {
    Box box = frame_;
    box[axis_] = range;
    return box;
  }
  /// The elements that one index of a segment stands for.
  [[nodiscard]] Index slab_size() const { return slab_size_; }

  /// Calls `see(box, sources)` for all that is missing and that some replica holds.
  template <class See>
  void for_each_needed(See see) const {
    for (const Segment& segment : std::span(segments_.data(), segment_count_)) {
      if (segment.needed) see(box_along({segment.begin, segment.end}), segment.sources);
    }
    for (const Piece& piece : pieces_) {
      if (piece.needed) see(piece.box, piece.sources);
    }
  }

  Roster present;           ///< All sources and the destination, by ascending id.
  Holders fresh = 0;        ///< The sources that hold something needed through an earlier copy.
  Holders holding_all = 0;  ///< The sources that hold every segment.
  Index length_bits = 0;    ///< The bitwise or of the segments' lengths, which bounds each of them.
  bool any_needed = false;
  std::optional<Box> unheld;  ///< Wanted elements that nobody holds.

 private:
  // A zone's role in the overlay of a task's lists. The bits above hold a pinned source plus one.
  using Role = CellMap::Value;
  static constexpr Role kWanted = 1;
  static constexpr Role kAllowed = 2;
  static constexpr Role kKept = 4;
  static constexpr int kPinShift = 3;

  void start_line(const Range* frame, std::size_t rank, std::size_t axis);
  void take_missing_segments(const State& state, const Task& task);
  void take_missing_pieces(const State& state, const Task& task);
  void take_overlay(const State& state, const Task& task, bool bridging);
  void take_zone(const State& state, const Task& task, const Box& zone, Role role);
  void add(const Box& cell, Holders sources, bool needed);
  void add_segment(Range range, Holders sources, bool needed);
  Segment* room_for(std::size_t count);

  HolderSets& sets_;
  std::pmr::memory_resource* memory_;
  Mender mender_;
  Holders narrow_present_ = 0;  // `present`, while it is being found and if sets are masks.
  Holders latest_sources_ = 0;

  bool is_line_ = true;
  Box frame_;
  std::size_t axis_ = 0;
  Index slab_size_ = 1;
  std::vector<Segment> segments_;  // Only grows, so that the sweep can write ahead of the count.
  std::size_t segment_count_ = 0;
  Pieces pieces_;
};

}  // namespace copyplan::detail

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "state/state.hpp"

namespace copyplan::detail {

/// A stretch of a 1D array with constant holders, which a copy must or may cover.
struct Segment {
  Index begin;
  Index end;
  Holders sources;
  bool needed;
  std::uint8_t best_lane;  // Both belong to the line solver.
  std::uint8_t open_lanes;
};

/// The same in 2D and 3D.
struct Piece {
  Box box;
  Holders sources = 0;
  bool needed = false;
};

/// Elements that must come from one source, because a relay has fetched them for this purpose.
struct Pin {
  Box box;
  ReplicaId source = 0;
};

/// What one destination is to be given.
struct Task {
  ReplicaId to = 0;
  std::span<const Box> wanted{};  ///< Disjoint; in 1D also ascending.
  std::span<const Pin> pins{};    ///< Inside `wanted`.
  /// Bridging may cover `wanted` and these or, with `overfetch`, anything.
  std::span<const Box> also_allowed{};
  bool overfetch = false;
  std::span<const Box> keep{};
  const RunMap* gained = nullptr;  ///< Holders that earlier copies of this step have added.
};

/// The sweep: cuts a task into segments or pieces. What it leaves out, no copy may touch.
class Survey {
 public:
  Survey(HolderSets& sets, std::pmr::memory_resource* memory) : sets_(sets), memory_(memory) {}

  void take(const State& state, const Task& task, bool bridging);

  [[nodiscard]] std::span<Segment> segments() { return {segments_.data(), segment_count_}; }
  [[nodiscard]] std::vector<Piece>& pieces() { return pieces_; }

  /// Calls `see(box, sources)` for all that is missing and that some replica holds.
  template <class See>
  void for_each_needed(See see) const {
    for (const Segment& segment : std::span(segments_.data(), segment_count_)) {
      if (segment.needed) see(Box(segment.begin, segment.end), segment.sources);
    }
    for (const Piece& piece : pieces_) {
      if (piece.needed) see(piece.box, piece.sources);
    }
  }

  Holders present = 0;    ///< All sources.
  Holders fresh = 0;      ///< Those that hold something needed through an earlier copy.
  Index length_bits = 0;  ///< The bitwise or of the segments' lengths, which bounds each of them.
  bool any_needed = false;
  std::optional<Box> unheld;  ///< Wanted elements that nobody holds.

 private:
  // A zone's role in the overlay of a task's lists. The bits above hold a pinned source plus one.
  static constexpr RunMap::Value kWanted = 1;
  static constexpr RunMap::Value kAllowed = 2;
  static constexpr RunMap::Value kKept = 4;
  static constexpr int kPinShift = 3;

  void take_missing_segments(const State& state, const Task& task);
  void take_missing_pieces(const State& state, const Task& task);
  void take_overlay(const State& state, const Task& task, bool bridging);
  void take_zone(const State& state, const Task& task, const Box& zone, RunMap::Value role);
  void add(const Box& cell, Holders sources, bool needed);
  Segment* room_for(std::size_t count);

  HolderSets& sets_;
  std::pmr::memory_resource* memory_;
  std::vector<Segment> segments_;  // Only grows, so that the sweep can write ahead of the count.
  std::size_t segment_count_ = 0;
  std::vector<Piece> pieces_;
};

}  // namespace copyplan::detail

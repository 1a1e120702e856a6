#pragma once

#include <optional>

#include "solver/line_path.hpp"

namespace copyplan::detail {

/// Finds the best 1D schedule for a goal within `max_copies` and `max_ranges`.
///
/// A cap first becomes a penalty on what it counts, which takes a few linear passes. A path that is
/// best under some penalty and meets the cap exactly is optimal. But with several sources the cost
/// is not convex in the count, so no penalty may give one; then a search with the cap as a
/// dimension decides, unless it would be too long.
class CappedLine {
 public:
  struct Result {
    std::span<const Stretch> stretches;
    bool optimal;
  };

  /// The segments include those that may be bridged. Throws `cap_exceeded` if nothing fits.
  Result solve(std::span<const Segment> segments, const Sources& sources, const Options& options);

 private:
  // Compares by `rank`, which is the goal's bytes or copies in fixed point, and then by cost.
  struct Score {
    Cost rank = 0;
    Cost cost = 0;

    Score operator+(const Score& other) const { return {rank + other.rank, cost + other.cost}; }
    Score operator-(const Score& other) const { return {rank - other.rank, cost - other.cost}; }
    bool operator<(const Score& other) const {
      return rank != other.rank ? rank < other.rank : cost < other.cost;
    }
  };

  struct Scorer {
    using Score = CappedLine::Score;
    static constexpr Score kNever{detail::kNever, 0};
    static constexpr int kRankBits = 32;

    explicit Scorer(Goal goal)
        : counts_bytes(goal == Goal::bytes),
          copy_penalty{goal == Goal::copies ? Cost{1} << kRankBits : 0, 0} {}
    [[nodiscard]] Score per_copy(Index /*begin*/) const { return copy_penalty; }
    [[nodiscard]] Score per_range(Index /*begin*/) const { return range_penalty; }
    static Score opening(const Price& price) { return {0, price.latency}; }
    [[nodiscard]] Score moving(const Price& price, Index bytes) const {
      return {Cost{counts_bytes ? bytes : 0} << kRankBits, price.moving(bytes)};
    }

    bool counts_bytes;
    Score copy_penalty;
    Score range_penalty;
  };

  enum class Count : std::uint8_t { copies, ranges };
  using Stretches = std::vector<Stretch>;

  static std::size_t count(const Stretches& stretches, Count what);
  [[nodiscard]] Score score(const Stretch& stretch, Goal goal) const;
  [[nodiscard]] Score score(const Stretches& stretches, Goal goal) const;

  Score penalised(Goal goal, Count what, Score penalty, Stretches& out);
  std::size_t fewest(Goal goal, Count what, Stretches& out);
  bool searchable(Limits limits) const;
  std::optional<bool> under_one_cap(Goal goal, Count what, std::size_t cap);
  void splice(Goal goal, Count what, std::size_t cap);
  bool under_both_caps_roughly(Goal goal, Limits limits);
  [[noreturn]] void refuse(const Options& options);

  std::span<const Segment> segments_;
  const Sources* sources_ = nullptr;
  LinePath<Scorer> path_;
  Stretches best_;  // Within the cap.
  Stretches over_;  // Better, but over the cap.
  Stretches trial_;
  std::vector<Segment> pinned_;
};

/// The error for a step that no schedule fits.
Error cap_error(const Options& options, std::uint64_t least_copies, std::uint64_t least_ranges);

}  // namespace copyplan::detail

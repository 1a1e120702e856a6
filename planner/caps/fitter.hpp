#pragma once

#include <functional>
#include <vector>

#include "caps/trimmer.hpp"

namespace copyplan::detail {

/// Brings a step under its caps where no exact method applies: for boxes, relays, several reads
/// and `max_copy_bytes`.
class CapFitter {
 public:
  /// Plans the step under a tariff, into an empty list.
  using Attempt = std::function<void(const Tariff&, std::vector<Move>&)>;

  /// The tariff that stands for the goal when no cap binds.
  static Tariff goal_tariff(const Options& options) {
    return {.bridging = options.goal != Goal::bytes,
            .per_copy = options.goal == Goal::copies ? highest_penalty(options) : 0};
  }

  void begin(const Problem& problem);

  /// Cuts the moves into pieces and, if they may hold waste, trims those. Returns whether they then
  /// fit one round, or the options allow several.
  bool admit(std::vector<Move>& moves, bool may_waste);

  /// `moves` holds the answer to `goal_tariff`. Replaces it with the best attempt that is admitted,
  /// and returns false if none is.
  bool fit(const Attempt& attempt, std::vector<Move>& moves);

  /// Throws `cap_exceeded`, with the least counts of all that was not admitted.
  [[noreturn]] void refuse() const;

  /// The summed cost of the moves, once they are cut.
  Cost cost(std::span<const Move> moves) { return tally(moves).cost; }

  /// Each move's round, where each round takes as many of the next moves as fit.
  void assign_rounds(std::span<const Move> moves, const Options& options,
                     std::vector<std::uint32_t>& rounds);

 private:
  struct Tally {
    Cost copies = 0;  // Pieces count as copies.
    Cost ranges = 0;
    Cost bytes = 0;
    Cost cost = 0;
  };
  struct Direction {  // What a penalty is put on.
    bool copies;
    bool ranges;
  };

  static Cost highest_penalty(const Options& options) {
    // A piece's share of it must stay within what a byte may cost.
    return std::min(Cost{1} << 97, Cost{options.max_copy_bytes} << 56);
  }

  void find_touching(std::span<const Move> moves);
  Tally tally(std::span<const Move> moves);
  [[nodiscard]] bool fits(const Tally& tally) const;
  [[nodiscard]] bool is_better(const Tally& a, const Tally& b) const;
  void cut(std::vector<Move>& moves);
  Tally shape(std::vector<Move>& moves, bool may_waste);
  Tally judge_trial(bool bridges);
  Tally try_tariff(const Tariff& tariff);
  [[nodiscard]] Tariff penalty_tariff(Direction direction, Cost penalty) const;
  void squeeze();
  void relax(Direction direction);

  const Problem* problem_ = nullptr;
  const Options* options_ = nullptr;
  const Attempt* attempt_ = nullptr;
  std::vector<Move>* best_ = nullptr;
  std::optional<Tally> best_tally_;
  Tally least_;  // The fewest copies, and the fewest ranges, of any attempt.
  std::vector<Move> trial_;
  std::vector<Move> first_;  // The answer to the goal's tariff.
  std::vector<Move> uncut_;
  Trimmer trimmer_;
  std::vector<std::uint32_t> order_;
  /// In 1D: the pairs of moves that touch on one destination, the later of each first. Sorted.
  std::vector<std::pair<std::uint32_t, std::uint32_t>> touching_;
};

}  // namespace copyplan::detail

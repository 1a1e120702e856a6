#pragma once

#include "solver/line_path.hpp"

namespace copyplan::detail {

/// Finds the 1D schedule of least cost under a tariff.
class LineSolver {
 public:
  /// The result lasts until the next call.
  std::span<const Stretch> solve(Survey& survey, const Sources& sources, const Tariff& tariff);

 private:
  struct Scorer {
    using Score = Cost;
    static constexpr Cost kNever = detail::kNever;

    [[nodiscard]] Cost per_copy(Index begin) const { return tariff.at(tariff.per_copy, begin); }
    [[nodiscard]] Cost per_range(Index begin) const { return tariff.at(tariff.per_range, begin); }
    static Cost opening(const Price& price) { return price.latency; }
    static Cost moving(const Price& price, Index bytes) { return price.moving(bytes); }

    const Tariff& tariff;
  };

  LinePath<Scorer> path_;
  std::vector<Stretch> stretches_;
};

}  // namespace copyplan::detail

#pragma once

#include <optional>

#include "cells/mender.hpp"
#include "solver/sources.hpp"

namespace copyplan::detail {

/// Looks for a schedule with at most one copy from each source: the box around all that it gives.
/// A search that divides space at its gaps misses these, since no gap need lie between two sources.
class HullSolver {
 public:
  /// The moves of `out` from `first` on serve the pieces, which are simplified. Replaces them if it
  /// finds hulls that cost less under the tariff.
  void improve(std::span<const Piece> pieces, const Sources& sources, const Tariff& tariff,
               std::vector<Move>& out, std::size_t first);

 private:
  struct Need {
    std::size_t choices;  // Its linked sources.
    Holders sources;
    std::size_t piece;
    auto operator<=>(const Need&) const = default;
  };
  struct Lot {  // The needs that have one set of sources.
    std::size_t choices;
    std::size_t first_piece;
    std::span<const Need> needs;
  };

  void sort_into_lots();
  [[nodiscard]] std::optional<Box> uncovered(const Lot& lot) const;
  [[nodiscard]] bool is_safe(const Move& move) const;
  bool cover(const Box& box, Holders holders, ReplicaId to);

  std::span<const Piece> pieces_;
  const Sources* sources_ = nullptr;
  std::vector<Need> needs_;
  std::vector<Lot> lots_;
  std::vector<Move> hulls_;
};

}  // namespace copyplan::detail

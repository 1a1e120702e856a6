#pragma once

#include "cells/partition.hpp"
#include "solver/grid.hpp"

namespace copyplan::detail {

/// Finds a cheap schedule for boxes that vary along two axes or more, where the cheapest is NP-hard
/// to find.
///
/// A small problem is solved on a `Grid`. A large one takes the best of three answers: pieces
/// joined along the fastest axis first, pieces joined along the slowest first, and the problem
/// divided at its widest gaps until the parts are small.
class BoxSolver {
 public:
  explicit BoxSolver(std::pmr::memory_resource* memory)
      : mender_(memory), band_(memory), parts_(memory) {}

  /// Appends the copies to `out`, if the problem is small and easy enough to be solved from pieces
  /// as a map has cut them. They are those that `solve` would give.
  bool solve_at_once(const Pieces& pieces, const Sources& sources, const Tariff& tariff,
                     ReplicaId to, std::vector<Move>& out);
  /// Appends the copies to `out`. The pieces have been simplified, and it may rearrange them.
  void solve(Pieces& pieces, const Sources& sources, const Tariff& tariff, ReplicaId to,
             std::vector<Move>& out);

 private:
  void begin(const Pieces& pieces, const Sources& sources, const Tariff& tariff, ReplicaId to,
             std::vector<Move>& out);
  template <class Use>
  bool with_grid(Use use);
  [[nodiscard]] Cost cost_of(std::span<const Move> moves) const;
  [[nodiscard]] bool is_near_floor(std::span<const Move> moves) const;
  void copy_whole(const Piece& piece);
  void keep_cheaper(std::size_t first, std::size_t second);
  void solve_in_bands(Pieces& pieces);
  void solve_together(Pieces& pieces);
  bool solve_small(std::span<const Piece> pieces, Holders background);
  void solve_by_joining(std::span<const Piece> pieces, bool fastest_first);
  void solve_by_dividing(std::span<const Piece> pieces);
  void join_parts(bool fastest_first);
  Cost divide(std::size_t first, Holders background);
  bool find_background(std::size_t first, const Box& bounds, Holders& background);
  [[nodiscard]] Plane choose_plane(std::span<const Piece> pieces, const Box& bounds) const;

  std::size_t rank_ = 2;
  const Sources* sources_ = nullptr;
  const Tariff* tariff_ = nullptr;
  ReplicaId to_ = 0;
  std::vector<Move>* out_ = nullptr;
  std::size_t search_limit_ = 0;  // The most boxes of cells that a grid is searched through.
  std::size_t most_moves_ = 0;    // Dividing is given up once the output is longer.
  Grid<2> planar_grid_;
  Grid<3> solid_grid_;
  Grid<kMaxRank> any_grid_;
  Mender mender_;
  Pieces band_;
  Pieces parts_;  // While dividing: a stack, with the current problem on top.
};

}  // namespace copyplan::detail

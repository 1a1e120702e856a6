#pragma once

#include "solver/grid.hpp"
#include "state/join.hpp"

namespace copyplan::detail {

/// Finds a cheap schedule in 2D or 3D, where the cheapest is NP-hard to find.
///
/// A small problem is solved on a `Grid`. A large one takes the best of three answers: pieces
/// joined along the fastest axis first, pieces joined along the slowest first, and the problem
/// divided at its widest gaps until the parts are small.
template <std::size_t Rank>
class BoxSolver {
 public:
  /// Appends the copies to `out`. It may rearrange the pieces.
  void solve(std::vector<Piece>& pieces, const Sources& sources, const Tariff& tariff, ReplicaId to,
             std::vector<Move>& out);

 private:
  struct Plane {
    std::size_t axis = 0;
    Index at = 0;
  };

  [[nodiscard]] Cost cost_of(std::span<const Move> moves) const;
  [[nodiscard]] bool is_near_floor(std::span<const Move> moves) const;
  void copy_whole(const Piece& piece);
  void keep_cheaper(std::size_t first, std::size_t second);
  void solve_in_bands(std::vector<Piece>& pieces);
  void solve_together(std::vector<Piece>& pieces);
  bool solve_small(std::span<const Piece> pieces, Holders background);
  void solve_by_joining(std::span<const Piece> pieces, bool fastest_first);
  void solve_by_dividing(std::span<const Piece> pieces);
  void join_parts(bool fastest_first);
  Cost divide(std::size_t first, Holders background);
  bool find_background(std::size_t first, const Box& bounds, Holders& background);
  [[nodiscard]] Plane choose_plane(std::span<const Piece> pieces, const Box& bounds) const;

  const Sources* sources_ = nullptr;
  const Tariff* tariff_ = nullptr;
  ReplicaId to_ = 0;
  std::vector<Move>* out_ = nullptr;
  std::size_t search_limit_ = 0;  // The most boxes of cells that a grid is searched through.
  Grid<Rank> grid_;
  Joiner joiner_;
  std::vector<Piece> band_;
  std::vector<Piece> parts_;  // While dividing: a stack, with the current problem on top.
};

extern template class BoxSolver<2>;
extern template class BoxSolver<3>;

}  // namespace copyplan::detail

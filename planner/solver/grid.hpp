#pragma once

#include <array>
#include <span>
#include <type_traits>
#include <vector>

#include "solver/sources.hpp"
#include "solver/survey.hpp"

namespace copyplan::detail {

/// A small box problem on the grid that its pieces' faces cut. A set of cells is one integer, a
/// board, so asking whether a source holds a box takes one instruction or two. A problem may have
/// fewer axes than `Rank`.
template <std::size_t Rank>
class Grid {
 public:
  /// False if the grid has too many cells. Sources in `background` hold all that is not needed.
  bool load(std::span<const Piece> pieces, Holders background, const Sources& sources);

  /// The axes along which anything changes. Faces where nothing does are left over from the way
  /// that the directory is cut, and have no effect on `grow`.
  [[nodiscard]] std::size_t varying_axes() const { return varying_axes_; }

  /// Covers exactly the needed cells, by growing each box as far as a source allows: from the first
  /// cell that is left or, where that takes fewer boxes, from the last. Appends the copies.
  void grow(ReplicaId to, std::vector<Move>& out) const;

  /// The number of boxes of cells, which the time of `search` follows.
  [[nodiscard]] std::size_t box_count() const;

  /// Finds the cheapest schedule, bridging included, whose copies can be told apart by straight
  /// cuts through the whole of what is left. Appends the copies.
  void search(const Tariff& tariff, ReplicaId to, std::vector<Move>& out);

 private:
  __extension__ using WideBoard = unsigned __int128;
  using Board = std::conditional_t<Rank == 2, std::uint64_t, WideBoard>;
  static constexpr std::size_t kMaxCells = 8 * sizeof(Board);
  static constexpr std::size_t kMaxSide = 16;

  struct Axis {
    std::array<Index, kMaxSide + 4> cuts;
    std::array<std::uint8_t, kMaxSide + 4> ages;
    std::array<std::array<std::uint8_t, 2>, kMaxCells> ages_of_piece;
    std::array<Board, kMaxSide + 1> below_by_age;
    std::array<Board, kMaxSide + 1> below;  // The cells before each cut.
    unsigned cells;
    unsigned stride;
    Board last;  // The cells that have no successor.
  };
  struct Cells {  // A box of cells.
    std::array<unsigned, Rank> low;
    std::array<unsigned, Rank> high;
  };
  struct Source {
    Board holds;
    ReplicaId id;
  };
  struct Best {  // The best way to cover a box of cells: one copy, or the two sides of a cut.
    Cost cost;
    ReplicaId source;
    std::uint8_t axis;
    std::uint8_t cut;  // Zero for one copy.
  };

  static void lay_out_absent_axis(Axis& axis, std::size_t pieces);
  bool find_cuts(std::span<const Piece> pieces);
  void lay_out_cells();
  void find_real_cells();

  template <bool Forward>
  std::size_t grow_all(Board left, Source* boxes) const;
  [[nodiscard]] bool has_more_cells(Board a, Board b) const;
  static Board where_fewer(std::span<const Source> first, std::span<const Source> second);
  template <bool Forward>
  Board grow_one(Board corner, Board room) const;
  [[nodiscard]] Board board_of(const Cells& cells) const;
  [[nodiscard]] Cells cells_of(Board box) const;
  void locate(const Cells& cells, Box& box) const;
  [[nodiscard]] Sources::Offer cheapest(Board cells, Index elements) const;
  void drop_dominated_sources();
  [[nodiscard]] std::size_t place(const Cells& cells) const;
  template <std::size_t AxisIndex>
  void search_from(Cells& cells, const Tariff& tariff);
  void decide(const Cells& cells, const Tariff& tariff);
  void collect(const Cells& cells, ReplicaId to, std::vector<Move>& out) const;

  const Sources* prices_ = nullptr;
  std::array<Axis, Rank> axes_;
  Board needed_ = 0;
  Board real_cells_ = 0;  // One for each cell of the grid that has no needless cuts.
  std::size_t varying_axes_ = 0;
  std::vector<Board> holds_;     // By place among the replicas present.
  std::vector<Source> sources_;  // Those that hold a needed cell.
  std::size_t source_count_ = 0;
  std::array<std::size_t, Rank> place_strides_;
  std::vector<Best> best_;
};

extern template class Grid<2>;
extern template class Grid<3>;
extern template class Grid<kMaxRank>;

}  // namespace copyplan::detail

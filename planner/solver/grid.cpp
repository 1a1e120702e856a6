#include "solver/grid.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace copyplan::detail {
namespace {

template <class Board>
unsigned first_bit(Board board) {
  const auto low = static_cast<std::uint64_t>(board);
  if constexpr (sizeof(Board) > sizeof(low)) {
    if (low == 0) return 64 + first_bit(static_cast<std::uint64_t>(board >> 64));
  }
  return static_cast<unsigned>(std::countr_zero(low));
}

template <class Board>
unsigned last_bit(Board board) {
  if constexpr (sizeof(Board) > sizeof(std::uint64_t)) {
    if (board >> 64 != 0) return 64 + last_bit(static_cast<std::uint64_t>(board >> 64));
  }
  return static_cast<unsigned>(63 - std::countl_zero(static_cast<std::uint64_t>(board)));
}

template <class Board>
int count_bits(Board board) {
  int count = std::popcount(static_cast<std::uint64_t>(board));
  if constexpr (sizeof(Board) > sizeof(std::uint64_t)) {
    count += std::popcount(static_cast<std::uint64_t>(board >> 64));
  }
  return count;
}

// A shift by 1 to 64 places, which takes a wide board fewer steps than one by any amount.
template <bool Up = true, class Board>
Board shifted(Board board, unsigned places) {
  if constexpr (sizeof(Board) > sizeof(std::uint64_t)) {
    return Up ? board << 1 << ((places - 1) % 64) : board >> 1 >> ((places - 1) % 64);
  }
  return Up ? board << places : board >> places;
}

// Numbers the ranges of cells along an axis.
constexpr std::size_t range_number(std::size_t low, std::size_t high) {
  return high * (high - 1) / 2 + low;
}

}  // namespace

// It is one cell long.
template <std::size_t Rank>
void Grid<Rank>::lay_out_absent_axis(Axis& axis, std::size_t pieces) {
  axis.cells = 1;
  axis.cuts[0] = Box::kNoAxis.begin;
  axis.cuts[1] = Box::kNoAxis.end;
  axis.ages[0] = 0;
  axis.ages[1] = 1;
  std::fill_n(axis.ages_of_piece.begin(), pieces, std::array<std::uint8_t, 2>{0, 1});
}

template <std::size_t Rank>
bool Grid<Rank>::find_cuts(std::span<const Piece> pieces) {
  std::size_t cells = 1;
#pragma GCC unroll 3
  for (std::size_t a = 0; a < Rank; ++a) {
    if (Rank == kMaxRank && !pieces.front().box.has(a)) {
      lay_out_absent_axis(axes_[a], pieces.size());
      continue;
    }
    Index* const cuts = axes_[a].cuts.data();
    std::size_t count = 0;
    cuts[0] = ~Index{0};  // Ends every scan.
    // A new cut renumbers those after it, so a piece notes when each of its cuts was found.
    Axis& axis = axes_[a];
    const auto age_of = [&](Index at, std::size_t& i) {
      while (cuts[i] < at) ++i;
      if (cuts[i] != at) {
        ++count;
        for (std::size_t j = count; j > i; --j) {
          cuts[j] = cuts[j - 1];
          axis.ages[j] = axis.ages[j - 1];
        }
        cuts[i] = at;
        axis.ages[i] = static_cast<std::uint8_t>(count - 1);
      }
      return axis.ages[i++];
    };
    Range previous;
    std::array<std::uint8_t, 2> ages{};
    for (std::size_t p = 0; p < pieces.size(); axis.ages_of_piece[p++] = ages) {
      if (pieces[p].box[a] == previous) continue;
      previous = pieces[p].box[a];
      std::size_t i = 0;
      ages = {age_of(previous.begin, i), age_of(previous.end, i)};
      if (count > kMaxSide + 1) return false;
    }
    axes_[a].cells = static_cast<unsigned>(count - 1);
    cells *= count - 1;
  }
  return cells <= kMaxCells;
}

template <std::size_t Rank>
void Grid<Rank>::lay_out_cells() {
  // Numbering the cells with the fastest axis last makes each face a repeat of a faster one's.
  std::array<Board, Rank> faces{};
  unsigned stride = 1;
#pragma GCC unroll 3
  for (std::size_t step = 1; step <= Rank; ++step) {
    const std::size_t a = Rank - step;
    axes_[a].stride = stride;
    faces[a] = ~Board{0} >> (kMaxCells - stride);
    for (std::size_t b = a + 1; b < Rank; ++b) {
      Board repeat = faces[b];
      for (unsigned i = 1; i < axes_[a].cells; ++i) {
        repeat = shifted(repeat, stride);
        faces[b] |= repeat;
      }
    }
    stride *= axes_[a].cells;
  }
#pragma GCC unroll 3
  for (std::size_t a = 0; a < Rank; ++a) {
    Axis& axis = axes_[a];
    Board face = faces[a];
    Board below = face;
    axis.below[0] = 0;
    axis.below[1] = below;
    for (unsigned i = 2; i <= axis.cells; ++i) {
      face = shifted(face, axis.stride);
      below |= face;
      axis.below[i] = below;
    }
    axis.last = face;
    for (unsigned i = 0; i <= axis.cells; ++i) axis.below_by_age[axis.ages[i]] = axis.below[i];
  }
}

template <std::size_t Rank>
void Grid<Rank>::find_real_cells() {
  Board real = ~Board{0};
  std::size_t varying = 0;
  for (const Axis& axis : axes_) {
    if (axis.cells == 1) continue;
    Board unlike_previous = needed_ ^ shifted(needed_, axis.stride);
    for (const Source& source : std::span(sources_.data(), source_count_)) {
      unlike_previous |= source.holds ^ shifted(source.holds, axis.stride);
    }
    bool varies = false;
    for (unsigned i = 1; i < axis.cells; ++i) {
      const Board slice = axis.below[i + 1] ^ axis.below[i];
      const bool is_real = (unlike_previous & slice) != 0;
      varies |= is_real;
      if (!is_real) real &= ~slice;
    }
    varying += varies;
  }
  real_cells_ = real;
  varying_axes_ = varying;
}

template <std::size_t Rank>
bool Grid<Rank>::load(std::span<const Piece> pieces, Holders background, const Sources& sources) {
  if (pieces.size() > kMaxCells || !find_cuts(pieces)) return false;
  lay_out_cells();
  prices_ = &sources;
  const Roster& present = sources.present;
  holds_.assign(present.size(), 0);
  grow_to(sources_, present.size());

  Board needed = 0;
  for (std::size_t p = 0; p < pieces.size(); ++p) {
    const Piece& piece = pieces[p];
    Board cells = ~Board{0};
    for (const Axis& axis : axes_) {
      cells &=
          axis.below_by_age[axis.ages_of_piece[p][0]] ^ axis.below_by_age[axis.ages_of_piece[p][1]];
    }
    if (piece.needed) needed |= cells;
    sources.sets.for_each(piece.sources, [&](ReplicaId id) { holds_[present.place(id)] |= cells; });
  }
  needed_ = needed;
  sources.sets.for_each(background, [&](ReplicaId id) { holds_[present.place(id)] |= ~needed; });
  source_count_ = 0;
  for (const ReplicaId id : sources.linked()) {
    const Board holds = holds_[present.place(id)];
    if ((holds & needed) != 0) sources_[source_count_++] = {holds, id};
  }
  find_real_cells();
  return true;
}

template <std::size_t Rank>
auto Grid<Rank>::board_of(const Cells& cells) const -> Board {
  Board board = ~Board{0};
  for (std::size_t a = 0; a < Rank; ++a) {
    board &= axes_[a].below[cells.high[a]] ^ axes_[a].below[cells.low[a]];
  }
  return board;
}

template <std::size_t Rank>
auto Grid<Rank>::cells_of(Board box) const -> Cells {
  Cells cells{};
  unsigned first = first_bit(box);
  unsigned last = last_bit(box);
  for (std::size_t a = 0; a + 1 < Rank; ++a) {
    cells.low[a] = first / axes_[a].stride;
    cells.high[a] = last / axes_[a].stride + 1;
    first %= axes_[a].stride;
    last %= axes_[a].stride;
  }
  cells.low.back() = first;
  cells.high.back() = last + 1;
  return cells;
}

// Sets the axes of a box that has no others. In place, because a box is slow to copy.
template <std::size_t Rank>
void Grid<Rank>::locate(const Cells& cells, Box& box) const {
  for (std::size_t a = 0; a < Rank; ++a) {
    box[a] = {axes_[a].cuts[cells.low[a]], axes_[a].cuts[cells.high[a]]};
  }
}

template <std::size_t Rank>
Sources::Offer Grid<Rank>::cheapest(Board cells, Index elements) const {
  Sources::Offer best;
  for (const Source& source : std::span(sources_.data(), source_count_)) {
    if ((cells & ~source.holds) != 0) continue;
    const Cost cost = prices_->price(source.id).of(elements * prices_->unit_bytes);
    if (cost < best.cost) best = {cost, source.id};
  }
  return best;
}

template <std::size_t Rank>
template <bool Forward>
auto Grid<Rank>::grow_one(Board corner, Board room) const -> Board {
  Board box = corner;
#pragma GCC unroll 3
  for (std::size_t step = 0; step < Rank; ++step) {
    const Axis& axis = axes_[Rank - 1 - step];
    const Board edge = Forward ? axis.last : axis.below[1];
    for (Board face = box; (face & edge) == 0; box |= face) {
      // Only an axis of two cells or more gets here, and its stride is at most half the board.
      face = shifted<Forward>(face, step == 0 ? 1 : axis.stride);
      if ((face & ~room) != 0) break;
    }
  }
  return box;
}

// Counting is slow, and most often one box lies within the other.
template <std::size_t Rank>
bool Grid<Rank>::has_more_cells(Board a, Board b) const {
  if ((a & ~b) == 0 || (b & ~a) == 0) return (a & ~b) != 0;
  return count_bits(a & real_cells_) > count_bits(b & real_cells_);
}

// Returns the number of boxes.
template <std::size_t Rank>
template <bool Forward>
std::size_t Grid<Rank>::grow_all(Board left, Source* boxes) const {
  std::size_t count = 0;
  while (left != 0) {
    const Board corner = Forward ? left & (0 - left) : Board{1} << last_bit(left);
    Source best{0, 0};
    for (const Source& source : std::span(sources_.data(), source_count_)) {
      if ((source.holds & corner) == 0) continue;
      const Board box = grow_one<Forward>(corner, source.holds & left);
      if (has_more_cells(box, best.holds)) best = {box, source.id};
    }
    boxes[count++] = best;
    left ^= best.holds;
  }
  return count;
}

// The cells where the second cover has fewer boxes. Each part that both cover exactly is judged by
// itself.
template <std::size_t Rank>
auto Grid<Rank>::where_fewer(std::span<const Source> first, std::span<const Source> second)
    -> Board {
  Board fewer = 0;
  Board judged = 0;
  for (const Source& seed : second) {
    // A box of the second can replace two of the first only if it is in no one of them.
    const auto holds_seed = [&](const Source& box) { return (seed.holds & ~box.holds) == 0; };
    if ((seed.holds & judged) != 0 || std::ranges::any_of(first, holds_seed)) continue;
    // It grows until a box of neither cover reaches out of it.
    const auto spread = [](std::span<const Source> cover, Board& part) {
      const Board from = part;
      int met = 0;
      for (const Source& box : cover) {
        if ((box.holds & from) == 0) continue;
        part |= box.holds;
        ++met;
      }
      return met;
    };
    Board part = seed.holds;
    int saved = 0;
    for (Board before = 0; before != part;) {
      saved = spread(first, part);
      before = part;
      saved -= spread(second, part);
    }
    judged |= part;
    if (saved > 0) fewer |= part;
  }
  return fewer;
}

template <std::size_t Rank>
void Grid<Rank>::grow(ReplicaId to, std::vector<Move>& out) const {
  // Growing finds one box wherever one will do. Parts can be judged apart from five boxes on.
  constexpr std::size_t kFewestWorthReversing = 3;
  constexpr std::size_t kFewestInTwoParts = 5;
  std::array<Source, 2 * kMaxCells> boxes;
  const std::span forward(boxes.data(), grow_all<true>(needed_, boxes.data()));
  Source* const rest = boxes.data() + forward.size();
  const std::span backward(
      rest, forward.size() < kFewestWorthReversing ? 0 : grow_all<false>(needed_, rest));
  Board reversed = !backward.empty() && backward.size() < forward.size() ? needed_ : 0;
  if (forward.size() >= kFewestInTwoParts) reversed = where_fewer(forward, backward);

  const auto add = [&](const Source& box) {
    Move& move = out.emplace_back(Move{{}, box.id, to});
    locate(cells_of(box.holds), move.box);
    if (!prices_->is_uniform()) move.from = cheapest(box.holds, move.box.size()).source;
  };
  for (const Source& box : forward) {
    if ((box.holds & reversed) == 0) add(box);
  }
  for (std::size_t i = reversed == 0 ? 0 : backward.size(); i-- > 0;) {
    if ((backward[i].holds & reversed) != 0) add(backward[i]);
  }
}

template <std::size_t Rank>
std::size_t Grid<Rank>::box_count() const {
  std::size_t count = 1;
  for (const Axis& axis : axes_) count *= range_number(0, axis.cells + 1);
  return count;
}

template <std::size_t Rank>
void Grid<Rank>::drop_dominated_sources() {
  const auto dominates = [&](const Source& a, const Source& b) {
    const Price& x = prices_->price(a.id);
    const Price& y = prices_->price(b.id);
    return (b.holds & ~a.holds) == 0 && x.latency <= y.latency && x.per_byte <= y.per_byte;
  };
  std::size_t kept = 0;
  for (const Source& source : std::span(sources_.data(), source_count_)) {
    const auto beats_it = [&](const Source& other) { return dominates(other, source); };
    if (std::ranges::none_of(std::span(sources_.data(), kept), beats_it)) sources_[kept++] = source;
  }
  source_count_ = kept;
}

template <std::size_t Rank>
std::size_t Grid<Rank>::place(const Cells& cells) const {
  std::size_t sum = 0;
  for (std::size_t a = 0; a < Rank; ++a) {
    sum += range_number(cells.low[a], cells.high[a]) * place_strides_[a];
  }
  return sum;
}

template <std::size_t Rank>
void Grid<Rank>::decide(const Cells& cells, const Tariff& tariff) {
  const std::size_t here = place(cells);
  const Board board = board_of(cells);
  Best best{0, 0, 0, 0};
  if ((board & needed_) != 0) {
    Box box;
    locate(cells, box);
    const Sources::Offer offer = cheapest(board, box.size());
    best = {offer.cost + (offer.cost < kNever ? tariff.copy_penalty(box) : 0), offer.source, 0, 0};
    for (std::size_t a = 0; a < Rank; ++a) {
      const std::size_t stride = place_strides_[a];
      const Best* const line = &best_[here - range_number(cells.low[a], cells.high[a]) * stride];
      for (unsigned cut = cells.low[a] + 1; cut < cells.high[a]; ++cut) {
        const Cost lower = line[range_number(cells.low[a], cut) * stride].cost;
        const Cost upper = line[range_number(cut, cells.high[a]) * stride].cost;
        // Cutting off a side with nothing needed wins whatever it costs, so copies are tight.
        if (lower == 0 || upper == 0 || lower + upper < best.cost) {
          best = {lower + upper, 0, static_cast<std::uint8_t>(a), static_cast<std::uint8_t>(cut)};
        }
        if (lower == 0 || upper == 0) {
          best_[here] = best;
          return;
        }
      }
    }
  }
  best_[here] = best;
}

// Visits each box of cells after all boxes inside it.
template <std::size_t Rank>
template <std::size_t AxisIndex>
void Grid<Rank>::search_from(Cells& cells, const Tariff& tariff) {
  unsigned& low = cells.low[AxisIndex];
  unsigned& high = cells.high[AxisIndex];
  for (high = 1; high <= axes_[AxisIndex].cells; ++high) {
    for (low = high; low-- > 0;) {
      if constexpr (AxisIndex + 1 == Rank) {
        decide(cells, tariff);
      } else {
        search_from<AxisIndex + 1>(cells, tariff);
      }
    }
  }
}

template <std::size_t Rank>
void Grid<Rank>::collect(const Cells& cells, ReplicaId to, std::vector<Move>& out) const {
  const Best& best = best_[place(cells)];
  if (best.cost == 0) return;
  if (best.cut == 0) return locate(cells, out.emplace_back(Move{{}, best.source, to}).box);
  Cells lower = cells;
  Cells upper = cells;
  lower.high[best.axis] = best.cut;
  upper.low[best.axis] = best.cut;
  collect(lower, to, out);
  collect(upper, to, out);
}

template <std::size_t Rank>
void Grid<Rank>::search(const Tariff& tariff, ReplicaId to, std::vector<Move>& out) {
  drop_dominated_sources();
  std::size_t count = 1;
  Cells whole{};
  for (std::size_t a = Rank; a-- > 0;) {
    place_strides_[a] = count;
    count *= range_number(0, axes_[a].cells + 1);
    whole.high[a] = axes_[a].cells;
  }
  if (best_.size() < count) best_.resize(count);
  Cells cells{};
  search_from<0>(cells, tariff);
  collect(whole, to, out);
}

template class Grid<2>;
template class Grid<3>;
template class Grid<kMaxRank>;

}  // namespace copyplan::detail

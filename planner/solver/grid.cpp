#include "solver/grid.hpp"

#include <algorithm>
#include <bit>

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

// Numbers the ranges of cells along an axis.
constexpr std::size_t range_number(std::size_t low, std::size_t high) {
  return high * (high - 1) / 2 + low;
}

}  // namespace

template <std::size_t Rank>
bool Grid<Rank>::find_cuts(std::span<const Piece> pieces) {
  std::size_t cells = 1;
  for (std::size_t a = 0; a < Rank; ++a) {
    Index* const cuts = axes_[a].cuts.data();
    std::size_t count = 0;
    cuts[0] = ~Index{0};  // Ends every scan.
    Range previous;
    for (const Piece& piece : pieces) {
      if (piece.box[a] == previous) continue;
      previous = piece.box[a];
      std::size_t i = 0;
      for (const Index at : {previous.begin, previous.end}) {
        while (cuts[i] < at) ++i;
        if (cuts[i] == at) continue;
        if (count++ > kMaxSide) return false;
        Index carried = at;
        for (std::size_t j = i; j <= count; ++j) std::swap(carried, cuts[j]);
      }
    }
    axes_[a].cells = static_cast<unsigned>(count - 1);
    cells *= count - 1;
  }
  return cells <= kMaxCells;
}

template <std::size_t Rank>
void Grid<Rank>::lay_out_cells() {
  std::array<Board, Rank> lines{};  // The cells along each axis from the first corner.
  unsigned stride = 1;
  for (std::size_t a = Rank; a-- > 0;) {
    axes_[a].stride = stride;
    for (unsigned i = 0; i < axes_[a].cells; ++i) lines[a] |= Board{1} << (i * stride);
    stride *= axes_[a].cells;
  }
  for (std::size_t a = 0; a < Rank; ++a) {
    Axis& axis = axes_[a];
    Board face = 1;
    for (std::size_t b = 0; b < Rank; ++b) face *= b == a ? 1 : lines[b];
    axis.below[0] = 0;
    for (unsigned i = 0; i < axis.cells; ++i) {
      axis.last = face << (i * axis.stride);
      axis.below[i + 1] = axis.below[i] | axis.last;
    }
  }
}

template <std::size_t Rank>
bool Grid<Rank>::load(std::span<const Piece> pieces, Holders background, const Sources& sources) {
  if (pieces.size() > kMaxCells || !find_cuts(pieces)) return false;
  lay_out_cells();
  prices_ = &sources;
  for (const ReplicaId id : sources.linked()) holds_[id] = 0;

  Board needed = 0;
  std::array<Range, Rank> previous{};
  std::array<Board, Rank> slabs{};
  for (const Piece& piece : pieces) {
    Board cells = ~Board{0};
#pragma GCC unroll 3
    for (std::size_t a = 0; a < Rank; ++a) {
      if (a + 1 == Rank || piece.box[a] != previous[a]) {
        previous[a] = piece.box[a];
        std::size_t low = 0;
        while (axes_[a].cuts[low] != previous[a].begin) ++low;
        std::size_t high = low + 1;
        while (axes_[a].cuts[high] != previous[a].end) ++high;
        slabs[a] = axes_[a].below[high] ^ axes_[a].below[low];
      }
      cells &= slabs[a];
    }
    if (piece.needed) needed |= cells;
    sources.sets.for_each(piece.sources, [&](ReplicaId id) { holds_[id] |= cells; });
  }
  needed_ = needed;
  sources.sets.for_each(background, [&](ReplicaId id) { holds_[id] |= ~needed; });
  source_count_ = 0;
  for (const ReplicaId id : sources.linked()) {
    if ((holds_[id] & needed) != 0) sources_[source_count_++] = {holds_[id], id};
  }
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
    cells.low[a] = first / axes_[a].stride, first %= axes_[a].stride;
    cells.high[a] = last / axes_[a].stride + 1, last %= axes_[a].stride;
  }
  cells.low.back() = first;
  cells.high.back() = last + 1;
  return cells;
}

template <std::size_t Rank>
Box Grid<Rank>::box_of(const Cells& cells) const {
  Box box;
  for (std::size_t a = 0; a < Rank; ++a) {
    box[a] = {axes_[a].cuts[cells.low[a]], axes_[a].cuts[cells.high[a]]};
  }
  return box;
}

template <std::size_t Rank>
Sources::Offer Grid<Rank>::cheapest(Board cells, Index elements) const {
  Sources::Offer best;
  for (const Source& source : std::span(sources_.data(), source_count_)) {
    if ((cells & ~source.holds) != 0) continue;
    const Cost cost = prices_->price(source.id).of(elements * prices_->element_bytes);
    if (cost < best.cost) best = {cost, source.id};
  }
  return best;
}

template <std::size_t Rank>
template <bool FastestFirst>
auto Grid<Rank>::grow_one(Board corner, Board room, unsigned& cells) const -> Board {
  Board box = corner;
  cells = 1;
#pragma GCC unroll 3
  for (std::size_t step = 0; step < Rank; ++step) {
    const Axis& axis = axes_[FastestFirst ? Rank - 1 - step : step];
    const unsigned face_cells = cells;
    for (Board face = box; (face & axis.last) == 0; box |= face, cells += face_cells) {
      face <<= axis.stride;
      if ((face & ~room) != 0) break;
    }
  }
  return box;
}

// Returns the number of boxes, or `limit` once it is clear that there would be no fewer.
template <std::size_t Rank>
template <bool FastestFirst>
std::size_t Grid<Rank>::grow_all(std::array<Board, kMaxCells>& boxes, std::size_t limit) const {
  std::size_t count = 0;
  for (Board left = needed_; left != 0; left ^= boxes[count++]) {
    if (count + 1 >= limit) return limit;
    const Board corner = left & (0 - left);
    unsigned most = 0;
    for (const Source& source : std::span(sources_.data(), source_count_)) {
      if ((source.holds & corner) == 0) continue;
      unsigned cells = 0;
      const Board box = grow_one<FastestFirst>(corner, source.holds & left, cells);
      if (cells > most) most = cells, boxes[count] = box;
    }
  }
  return count;
}

template <std::size_t Rank>
void Grid<Rank>::grow(ReplicaId to, std::vector<Move>& out) const {
  std::array<Board, kMaxCells> along;   // NOLINT(cppcoreguidelines-pro-type-member-init)
  std::array<Board, kMaxCells> across;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const std::size_t count = grow_all<true>(along, kMaxCells + 1);
  const std::size_t other = count > 2 ? grow_all<false>(across, count) : count;
  for (const Board cells : std::span((other < count ? across : along).data(), other)) {
    const Box box = box_of(cells_of(cells));
    out.push_back({box, cheapest(cells, box.size()).source, to});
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
    const Box box = box_of(cells);
    const Sources::Offer offer = cheapest(board, box.size());
    best = {offer.cost + (offer.cost < kNever ? tariff.copy_penalty(box) : 0), offer.source, 0, 0};
    for (std::uint8_t a = 0; a < Rank; ++a) {
      const std::size_t stride = place_strides_[a];
      const Best* const line = &best_[here - range_number(cells.low[a], cells.high[a]) * stride];
      for (unsigned cut = cells.low[a] + 1; cut < cells.high[a]; ++cut) {
        const Cost lower = line[range_number(cells.low[a], cut) * stride].cost;
        const Cost upper = line[range_number(cut, cells.high[a]) * stride].cost;
        // Cutting off a side with nothing needed wins whatever it costs, so copies are tight.
        if (lower == 0 || upper == 0 || lower + upper < best.cost) {
          best = {lower + upper, 0, a, static_cast<std::uint8_t>(cut)};
        }
        if (lower == 0 || upper == 0) return void(best_[here] = best);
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
  if (best.cut == 0) return out.push_back({box_of(cells), best.source, to});
  Cells lower = cells;
  Cells upper = cells;
  lower.high[best.axis] = upper.low[best.axis] = best.cut;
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

}  // namespace copyplan::detail

#include "solver/box_solver.hpp"

#include <algorithm>
#include <bit>

namespace copyplan::detail {
namespace {

// Searching takes about 10 ns a box of cells. A problem of many pieces gets smaller searches, which
// keeps its time per piece near a microsecond.
constexpr std::size_t kFewPieces = 256;
constexpr std::size_t kWideSearch = 3375;   // 5 x 5 x 5 cells
constexpr std::size_t kNarrowSearch = 225;  // 5 x 5 cells

// The longest run of clear bits, as first bit and length; of equals, the one nearest the middle.
std::pair<int, int> widest_gap(std::uint64_t occupied) {
  std::pair best{0, 0};
  for (int at = std::countr_one(occupied); at < 64; at += std::countr_one(occupied >> at)) {
    const int length = std::countr_zero(occupied >> at);
    if (at + length >= 64) break;
    if (length > best.second || (length == best.second && at <= 32)) best = {at, length};
    at += length;
  }
  return best;
}

}  // namespace

Cost BoxSolver::cost_of(std::span<const Move> moves) const {
  Cost sum = 0;
  for (const Move& move : moves) {
    sum += sources_->price(move.from).of(move.box.size() * sources_->unit_bytes) +
           tariff_->copy_penalty(move.box);
  }
  return sum;
}

// Whether cheaper sources could save no more than about 1.5% on these copies.
bool BoxSolver::is_near_floor(std::span<const Move> moves) const {
  if (sources_->is_uniform()) return true;
  const Price floor = sources_->floor();
  Cost least = 0;
  Cost excess = 0;
  for (const Move& move : moves) {
    const Index bytes = move.box.size() * sources_->unit_bytes;
    least += floor.of(bytes);
    excess += sources_->price(move.from).of(bytes) - floor.of(bytes);
  }
  return excess <= least / 64;
}

void BoxSolver::copy_whole(const Piece& piece) {
  out_->push_back({piece.box, sources_->cheapest(piece.sources, piece.box.size()).source, to_});
}

// Of two answers that end the output, keeps the cheaper; of equals, the first.
void BoxSolver::keep_cheaper(std::size_t first, std::size_t second) {
  const auto a = out_->begin() + static_cast<std::ptrdiff_t>(first);
  const auto b = out_->begin() + static_cast<std::ptrdiff_t>(second);
  const bool replace = a == b || cost_of({b, out_->end()}) < cost_of({a, b});
  out_->erase(replace ? a : b, replace ? b : out_->end());
}

template <class Use>
bool BoxSolver::with_grid(Use use) {
  return rank_ == 2 ? use(planar_grid_) : rank_ == 3 ? use(solid_grid_) : use(any_grid_);
}

// Returns whether its answer is final. If not, it may still have appended one to beat.
bool BoxSolver::solve_small(std::span<const Piece> pieces, Holders background) {
  return with_grid([&](auto& grid) {
    if (!grid.load(pieces, background, *sources_)) return false;
    const std::size_t first = out_->size();
    grid.grow(to_, *out_);
    const std::size_t second = out_->size();
    if ((!tariff_->bridging || second - first == 1) &&
        is_near_floor(std::span(*out_).subspan(first))) {
      return true;
    }
    if (grid.box_count() > search_limit_) return false;
    grid.search(*tariff_, to_, *out_);
    keep_cheaper(first, second);
    return true;
  });
}

// Joins the parts wherever one copy costs no more than two, and appends them as copies.
void BoxSolver::join_parts(bool fastest_first) {
  const auto absorb = [&](Piece& a, const Piece& b) {
    const Holders common = sources_->sets.common(a.sources, b.sources);
    if (common == 0) return false;
    const Cost apart = sources_->cheapest(a.sources, a.box.size()).cost +
                       sources_->cheapest(b.sources, b.box.size()).cost + tariff_->per_copy;
    if (sources_->cheapest(common, a.box.size() + b.box.size()).cost > apart) return false;
    a.sources = common;
    return true;
  };
  for (std::size_t step = 0; step < rank_; ++step) {
    mender_.join(parts_, fastest_first ? rank_ - 1 - step : step, absorb);
  }
  for (const Piece& part : parts_) copy_whole(part);
}

void BoxSolver::solve_by_joining(std::span<const Piece> pieces, bool fastest_first) {
  parts_.clear();
  std::ranges::copy_if(pieces, std::back_inserter(parts_), &Piece::needed);
  join_parts(fastest_first);
}

// Appends nothing if it gives up.
void BoxSolver::solve_by_dividing(std::span<const Piece> pieces) {
  const std::size_t first = out_->size();
  parts_.assign(pieces.begin(), pieces.end());
  // Long pieces that lie across each other are cut again and again. Only bridging can repay that.
  most_moves_ = tariff_->bridging ? kNoCap : first + 3 * pieces.size() + kFewPieces;
  divide(0, 0);
  if (out_->size() > most_moves_) return out_->resize(first);
  // Mends the copies that a plane has cut in two.
  parts_.clear();
  for (const Move& move : std::span(*out_).subspan(first)) {
    parts_.push_back({move.box, sources_->sets.only(move.from), true});
  }
  out_->resize(first);
  join_parts(true);
}

// The widest empty slab or, if there is none, a plane near the middle that cuts few pieces.
Plane BoxSolver::choose_plane(std::span<const Piece> pieces, const Box& bounds) const {
  Plane best;
  int widest = 0;
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    const Index origin = bounds[axis].begin;
    const int shift = std::max(static_cast<int>(std::bit_width(bounds[axis].size() - 1)) - 6, 0);
    std::uint64_t occupied = 0;
    for (const Piece& piece : pieces) {
      const std::uint64_t first = std::uint64_t{1} << ((piece.box[axis].begin - origin) >> shift);
      const std::uint64_t last = std::uint64_t{1} << ((piece.box[axis].end - 1 - origin) >> shift);
      occupied |= piece.needed ? (last - first) | last : 0;
    }
    const auto [at, length] = widest_gap(occupied);
    const int share = length * 4096 / static_cast<int>(std::bit_width(occupied));
    if (share > widest) {
      widest = share;
      best = {axis, origin + (static_cast<Index>(at) << shift)};
    }
  }
  if (widest > 0) return best;

  std::pair least{~std::size_t{0}, std::size_t{0}};
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    const Index middle = bounds[axis].begin + bounds[axis].size() / 2;
    const auto distance = [&](Index at) { return at > middle ? at - middle : middle - at; };
    Index at = ~Index{0};
    for (const Piece& piece : pieces) {
      for (const Index face : {piece.box[axis].begin, piece.box[axis].end}) {
        const bool inner = piece.needed && bounds[axis].begin < face && face < bounds[axis].end;
        if (inner && distance(face) < distance(at)) at = face;
      }
    }
    if (at == ~Index{0}) continue;
    std::size_t lower = 0;
    std::size_t upper = 0;
    for (const Piece& piece : pieces) {
      lower += piece.needed && piece.box[axis].begin < at;
      upper += piece.needed && piece.box[axis].end > at;
    }
    const std::pair score{lower + upper + std::max(lower, upper), axis};
    if (score < least) {
      least = score;
      best = {axis, at};
    }
  }
  return best;
}

// Clips the top problem to `bounds`. Where the same useful sources hold all there that is not
// needed, they become the background and only needed pieces stay. Returns whether copies may cover
// all of `bounds`.
bool BoxSolver::find_background(std::size_t first, const Box& bounds, Holders& background) {
  HolderSets& sets = sources_->sets;
  const auto top = parts_.begin() + static_cast<std::ptrdiff_t>(first);
  Holders useful = 0;
  for (const Piece& piece : std::span(top, parts_.end())) {
    if (piece.needed) useful = sets.united(useful, piece.sources);
  }
  Index covered = 0;
  std::optional<Holders> shared;
  bool uniform = true;
  auto kept = top;
  for (Piece piece : std::span(top, parts_.end())) {
    if (!piece.needed) {
      piece = {intersection(piece.box, bounds), sets.common(piece.sources, useful), false};
      if (piece.box.empty() || piece.sources == 0) continue;
      uniform &= piece.sources == shared.value_or(piece.sources);
      shared = piece.sources;
    }
    covered += piece.box.size();
    *kept++ = piece;
  }
  const bool filled = covered == bounds.size();
  if (filled && uniform && shared) {
    kept = std::remove_if(top, kept, [](const Piece& piece) { return !piece.needed; });
    background = *shared;
  } else if (filled && !shared) {
    background = 0;
  }
  parts_.erase(kept, parts_.end());
  return filled || background != 0;
}

// Solves the problem on top of the stack, pops it, and returns the cost of its copies.
Cost BoxSolver::divide(std::size_t first, Holders background) {
  const auto top = [&] { return std::span(parts_).subspan(first); };
  std::optional<Box> bounds;
  for (const Piece& piece : top()) {
    if (piece.needed) bounds = hull(bounds.value_or(piece.box), piece.box);
  }
  const bool filled = find_background(first, *bounds, background);
  Holders common = !filled ? 0 : background != 0 ? background : top().front().sources;
  for (const Piece& piece : top()) common = sources_->sets.common(common, piece.sources);
  const Sources::Offer whole = sources_->cheapest(common, bounds->size());

  const std::size_t start = out_->size();
  Cost cost = 0;
  if (out_->size() > most_moves_) {
    parts_.resize(first);
    return 0;
  }
  if (top().size() == 1) {
    cost = kNever;
  } else if (solve_small(top(), background)) {
    cost = cost_of(std::span(*out_).subspan(start));
  } else {
    out_->resize(start);
    const Plane plane = choose_plane(top(), *bounds);
    const std::size_t stop = parts_.size();
    for (const Range side : {Range{0, plane.at}, Range{plane.at, kByteLimit}}) {
      for (std::size_t i = first; i < stop; ++i) {
        Piece piece = parts_[i];
        piece.box[plane.axis] = intersection(piece.box[plane.axis], side);
        if (!piece.box[plane.axis].empty()) parts_.push_back(piece);
      }
      cost += divide(stop, background);
    }
  }
  if (out_->size() <= most_moves_ && whole.cost < kNever &&
      whole.cost + tariff_->copy_penalty(*bounds) <= cost) {
    out_->resize(start);
    out_->push_back({*bounds, whole.source, to_});
    cost = cost_of({&out_->back(), 1});
  }
  parts_.resize(first);
  return cost;
}

void BoxSolver::solve_together(Pieces& pieces) {
  const std::size_t first = out_->size();
  if (solve_small(pieces, 0)) return;
  for (const bool fastest_first : {true, false}) {
    const std::size_t second = out_->size();
    solve_by_joining(pieces, fastest_first);
    keep_cheaper(first, second);
  }
  const std::size_t second = out_->size();
  solve_by_dividing(pieces);
  if (out_->size() > second) keep_cheaper(first, second);
}

// Without bridging no copy crosses an empty slab, so the bands between such slabs are problems of
// their own. The pieces ascend along the slowest axis.
void BoxSolver::solve_in_bands(Pieces& pieces) {
  for (auto first = pieces.begin(), last = first; first != pieces.end(); first = last) {
    for (Index end = first->box[0].end; last != pieces.end() && last->box[0].begin <= end; ++last) {
      end = std::max(end, last->box[0].end);
    }
    if (first == pieces.begin() && last == pieces.end()) return solve_together(pieces);
    if (last - first == 1) {
      copy_whole(*first);
    } else {
      band_.assign(first, last);
      solve_together(band_);
    }
  }
}

void BoxSolver::begin(const Pieces& pieces, const Sources& sources, const Tariff& tariff,
                      ReplicaId to, std::vector<Move>& out) {
  rank_ = pieces.front().box.rank();
  sources_ = &sources;
  tariff_ = &tariff;
  to_ = to;
  out_ = &out;
}

bool BoxSolver::solve_at_once(const Pieces& pieces, const Sources& sources, const Tariff& tariff,
                              ReplicaId to, std::vector<Move>& out) {
  if (tariff.bridging) return false;
  begin(pieces, sources, tariff, to, out);
  return with_grid([&](auto& grid) {
    if (!grid.load(pieces, 0, sources) || grid.varying_axes() < 2) return false;
    const std::size_t first = out.size();
    grid.grow(to, out);
    if (is_near_floor(std::span(out).subspan(first))) return true;
    out.resize(first);
    return false;
  });
}

void BoxSolver::solve(Pieces& pieces, const Sources& sources, const Tariff& tariff, ReplicaId to,
                      std::vector<Move>& out) {
  begin(pieces, sources, tariff, to, out);
  const bool is_large = pieces.size() > kFewPieces;
  search_limit_ = is_large ? kNarrowSearch : kWideSearch;
  if (is_large && !tariff.bridging) return solve_in_bands(pieces);
  solve_together(pieces);
}

}  // namespace copyplan::detail

#include "pieces.hpp"

#include <algorithm>
#include <numeric>

#include "sort_few.hpp"

namespace copyplan::detail {
namespace {

Index steps(Index count, Index step) { return (count - 1) / step + 1; }

// Sorts axes by their step in the source. Those that only repeat it come last.
Index source_order(const Axis& axis) { return magnitude(axis.from) - 1; }

// Leaves only some of a table's positions, and returns what that adds to the side's offset.
Index narrow_to(Table& table, Range positions) {
  Indices& indices = table.indices;
  if (!indices.exists()) {
    table.items = positions.size();
    return table.offset_at(positions.begin);
  }
  indices.data =
      static_cast<const std::byte*>(indices.data) + positions.begin * indices.index_bytes();
  indices.count = positions.size();
  return 0;
}

// Items that no list selects are one more axis.
void reduce(Transfer& transfer) {
  transfer.shape.reduce();
  const std::optional<Indexing>& indexing = transfer.indexing;
  if (!indexing || indexing->from.indices.exists() || indexing->to.indices.exists()) return;
  if (transfer.shape.axes().size() == Strided::kMaxAxes) return;
  transfer.shape.repeat({indexing->count, indexing->from.stride, indexing->to.stride});
  transfer.shape.reduce();
  transfer.indexing.reset();
}

// Grows a tile along one side's axes, fastest first.
class Growth {
 public:
  Growth(const Strided& shape, Cut& cut, Side side) : axes_(shape.axes()), cut_(cut) {
    std::iota(order_.begin(), order_.end(), 0);
    if (side == Side::destination) return;
    sort_few(std::span(order_).first(axes_.size()),
             [&](std::size_t axis) { return source_order(axes_[axis]); });
  }

  // The runs that follow each other on this side.
  [[nodiscard]] Index stretch() const {
    Index runs = 1;
    for (const std::size_t axis : std::span(order_).first(axes_.size())) {
      runs *= cut_.counts[axis];
      if (cut_.counts[axis] < axes_[axis].count) break;
    }
    return runs;
  }

  // About doubles the first axis that is not whole, as far as the tile has room.
  bool grow(Index& runs, Index most_runs, Index multiple) {
    for (const std::size_t axis : std::span(order_).first(axes_.size())) {
      Index& taken = cut_.counts[axis];
      const Index whole = axes_[axis].count;
      if (taken == whole) continue;
      const Index others = runs / taken;
      const Index room = most_runs / others;
      Index next = std::min({2 * taken, room, whole});
      if (next > multiple) next -= next % multiple;
      if (whole <= std::min(3 * taken, room)) next = whole;
      if (next <= taken) return false;
      taken = next;
      runs = others * next;
      return true;
    }
    return false;
  }

 private:
  std::span<const Axis> axes_;
  Cut& cut_;
  std::array<std::size_t, Strided::kMaxAxes> order_{};
};

}  // namespace

Transfer facing(const Transfer& transfer, Side side) {
  const bool is_source = side == Side::source;
  Transfer turned = transfer;
  turned.shape = Strided(transfer.shape.width());
  for (Axis axis : transfer.shape.axes()) {
    if ((is_source ? axis.from : axis.to) < 0) {
      turned.from_offset += (axis.count - 1) * static_cast<Index>(axis.from);
      turned.to_offset += (axis.count - 1) * static_cast<Index>(axis.to);
      axis = {axis.count, -axis.from, -axis.to};
    }
    turned.shape.repeat(axis);
  }
  turned.shape.reduce();
  if (is_source && turned.shape.dims() > 2) {
    std::array<Axis, Strided::kMaxAxes> room;
    const std::span axes = std::span(room).first(turned.shape.axes().size());
    std::ranges::copy(turned.shape.axes(), axes.begin());
    sort_few(axes, source_order);
    turned.shape = Strided(turned.shape.width(), axes);
  }
  return turned;
}

std::size_t fastest_in_source(const Strided& shape) {
  const std::span<const Axis> axes = shape.axes();
  return static_cast<std::size_t>(std::ranges::min_element(axes, {}, source_order) - axes.begin());
}

Cut slab_of(const Transfer& transfer, Index most_bytes) {
  Index room = std::max<Index>(most_bytes, 1);
  const auto take = [&](Index count) {
    const Index taken = std::min(count, room);
    room = taken == count ? room / count : 1;
    return taken;
  };
  Cut cut;
  cut.width = take(transfer.shape.width());
  for (std::size_t i = 0; const Axis& axis : transfer.shape.axes())
    cut.counts[i++] = take(axis.count);
  cut.items = take(transfer.items());
  return cut;
}

Cut tile_of(const Strided& shape, Index most_bytes) {
  constexpr Index kSectorBytes = 32;  // Tiles begin at whole sectors where they can.
  const Index multiple = kSectorBytes / std::gcd(kSectorBytes, shape.width());
  const Index most_runs = std::max<Index>(most_bytes / shape.width(), 1);
  Cut cut{shape.width()};
  Growth source(shape, cut, Side::source);
  Growth target(shape, cut, Side::destination);
  for (Index runs = 1;;) {
    const bool source_is_behind = source.stretch() < target.stretch();
    Growth& behind = source_is_behind ? source : target;
    Growth& ahead = source_is_behind ? target : source;
    if (!behind.grow(runs, most_runs, multiple) && !ahead.grow(runs, most_runs, multiple)) break;
  }
  // Equal tiles, so that the last along an axis is not a sliver.
  for (std::size_t i = 0; const Axis& axis : shape.axes()) {
    Index& taken = cut.counts[i++];
    const Index even = steps(axis.count, steps(axis.count, taken));
    taken = std::min(taken, steps(even, multiple) * multiple);
  }
  return cut;
}

Pieces::Pieces(const Transfer& whole, const Cut& cut) : whole_(whole), cut_(cut) {
  if (whole.is_list()) return;
  size_ = steps(whole.shape.width(), cut.width) * steps(whole.items(), cut.items);
  for (std::size_t i = 0; const Axis& axis : whole.shape.axes()) {
    size_ *= steps(axis.count, cut.counts[i++]);
  }
}

Transfer Pieces::operator[](Index number) const {
  if (size_ == 1) return whole_;
  const auto next_part = [&](Index count, Index step) {
    if (step >= count) return Range{0, count};
    const Index parts = steps(count, step);
    const Index first = number % parts * step;
    number /= parts;
    return Range{first, std::min(first + step, count)};
  };
  Transfer piece = whole_;
  const Range bytes = next_part(whole_.shape.width(), cut_.width);
  piece.from_offset += bytes.begin;
  piece.to_offset += bytes.begin;
  piece.shape = Strided(bytes.size());
  for (std::size_t i = 0; const Axis& axis : whole_.shape.axes()) {
    const Range part = next_part(axis.count, cut_.counts[i++]);
    piece.from_offset += part.begin * static_cast<Index>(axis.from);
    piece.to_offset += part.begin * static_cast<Index>(axis.to);
    piece.shape.repeat({part.size(), axis.from, axis.to});
  }
  if (piece.indexing) {
    const Range positions = next_part(piece.indexing->count, cut_.items);
    piece.indexing->count = positions.size();
    piece.from_offset += narrow_to(piece.indexing->from, positions);
    piece.to_offset += narrow_to(piece.indexing->to, positions);
  }
  return piece;
}

Legs::Legs(const Transfer& transfer, const Storage& middle, Index offset)
    : first(transfer.from, middle, transfer.from_offset, offset, Strided(transfer.shape.width())),
      second(middle, transfer.to, offset, transfer.to_offset, Strided(transfer.shape.width())) {
  auto dense = static_cast<Stride>(transfer.shape.width());
  for (const Axis& axis : transfer.shape.axes()) {
    first.shape.repeat({axis.count, axis.from, dense});
    second.shape.repeat({axis.count, dense, axis.to});
    dense *= static_cast<Stride>(axis.count);
  }
  if (transfer.indexing) {
    const Table packed{transfer.items(), dense};
    first.indexing = transfer.indexing;
    first.indexing->to = packed;
    second.indexing = transfer.indexing;
    second.indexing->from = packed;
  }
  reduce(first);
  reduce(second);
}

}  // namespace copyplan::detail

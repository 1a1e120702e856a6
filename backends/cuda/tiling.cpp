#include "cuda/tiling.hpp"

#include <algorithm>
#include <utility>

#include "pieces.hpp"
#include "sort_few.hpp"

namespace copyplan::cuda {
namespace {

// An axis of a tile, with the step that it takes in shared memory.
struct Level {
  Axis axis;
  Stride shared = 0;
};
using Levels = std::span<Level>;

Walk walk_of(Levels levels, auto step_of) {
  Walk walk{};
  for (const Level& level : levels) {
    walk.levels[walk.rank++] = {Divider(level.axis.count),
                                static_cast<std::uint32_t>(step_of(level))};
  }
  return walk;
}

// Whether the elements in this order make up whole words, each at a multiple of its size.
bool makes_words(Levels levels, Stride element_bytes, Stride Axis::* side) {
  Stride dense = element_bytes;
  auto level = levels.begin();
  for (; level != levels.end() && level->axis.*side == dense; ++level) {
    dense *= static_cast<Stride>(level->axis.count);
  }
  const auto is_whole = [](Stride bytes) { return bytes % Stride{sizeof(PackedWord)} == 0; };
  return is_whole(dense) && std::all_of(level, levels.end(), [&](const Level& outer) {
           return is_whole(outer.axis.*side);
         });
}

// The padding with which the first warp's reads of shared memory meet in the fewest banks.
unsigned best_pad_shift(Levels levels, unsigned elements_in_word, unsigned word_bytes) {
  constexpr unsigned kBanks = 32;
  constexpr unsigned kNoPadding = 31;
  std::array<std::uint32_t, kWarp> places{};
  for (unsigned lane = 0; lane < kWarp; ++lane) {
    auto rest = lane * elements_in_word;
    for (const Level& level : levels) {
      const auto count = static_cast<unsigned>(level.axis.count);
      places[lane] += rest % count * static_cast<unsigned>(level.shared);
      rest /= count;
    }
  }
  const auto conflicts = [&](unsigned shift) {
    std::array<std::uint32_t, kBanks> latest{};
    std::array<unsigned, kBanks> visits{};
    for (const std::uint32_t place : places) {
      const std::uint32_t word = padded(place, shift, word_bytes) / 4;
      visits[word % kBanks] += std::exchange(latest[word % kBanks], word + 1) != word + 1;
    }
    return std::ranges::max(visits);
  };
  unsigned best = kNoPadding;
  unsigned fewest = conflicts(best);
  // A thread's words are `kTileThreads` apart, and the padding between them must be the same.
  for (unsigned shift = kLeastPadShift; 1U << shift <= kTileThreads * word_bytes; ++shift) {
    if (const unsigned found = conflicts(shift); found < fewest) {
      fewest = found;
      best = shift;
    }
  }
  return best;
}

}  // namespace

bool Tiling::lay_out(const Strided& shape) {
  constexpr Index kMostSpan = Index{1} << 31;
  const unsigned word_bytes = is_packed ? sizeof(PackedWord) : element_bytes;
  const detail::Cut cut = detail::tile_of(shape, kTileThreads * slots_for(word_bytes) * word_bytes);
  std::array<Level, Strided::kMaxAxes + 1> room;
  std::size_t rank = 0;
  if (shape.width() > element_bytes) {
    room[rank++] = {{shape.width() / element_bytes, element_bytes, element_bytes}};
  }

  // 1. Each axis goes inside the tile, outside it, or both.
  tile_ = {};
  outer_ = Strided(1);
  for (Tile::Edge& edge : tile_.edges) edge.tiles.count = Divider(1);
  Tile::Edge* edge = &tile_.edges[0];
  Index span = 0;
  Index tile_steps = 0;  // The bits of every distance between two tiles.
  for (std::size_t i = 0; const Axis& axis : shape.axes()) {
    const Index taken = cut.counts[i++];
    const auto from = static_cast<Index>(axis.from);
    const auto to = static_cast<Index>(axis.to);
    if (taken == 1) {
      outer_.repeat(axis);
      tile_steps |= from | to;
      continue;
    }
    room[rank++] = {{taken, axis.from, axis.to}};
    span += (taken - 1) * std::max(magnitude(axis.from), to);
    if (span >= kMostSpan) return false;
    if (axis.from < 0) tile_.source_lead += static_cast<std::uint32_t>((taken - 1) * (0 - from));
    if (taken == axis.count) continue;
    const Index tiles = (axis.count - 1) / taken + 1;
    const Index extra = tiles * taken - axis.count;
    *edge++ = {{Divider(tiles), taken * from, taken * to}, {extra * from, extra * to}};
    tile_steps |= taken * from | taken * to | extra * from | extra * to;
  }
  if (rank == 0) return false;

  // 2. Shared memory is dense, in the source's order.
  const Levels levels = std::span(room).first(rank);
  detail::sort_few(levels, [](const Level& level) { return magnitude(level.axis.from) - 1; });
  Stride bytes = element_bytes;
  for (Level& level : levels) {
    level.shared = bytes;
    bytes *= static_cast<Stride>(level.axis.count);
  }
  tile_.words = static_cast<std::uint32_t>(bytes) / word_bytes;
  tile_.reading = walk_of(levels, [](const Level& level) { return level.axis.from; });
  const bool reads_words = makes_words(levels, element_bytes, &Axis::from);

  // 3. It is written out in the destination's order.
  detail::sort_few(levels, [](const Level& level) { return level.axis.to; });
  const bool writes_words = makes_words(levels, element_bytes, &Axis::to);
  if (is_packed && !(reads_words && writes_words && tile_steps % word_bytes == 0)) return false;
  tile_.writing = walk_of(levels, [](const Level& level) { return level.axis.to; });
  tile_.picking = walk_of(levels, [](const Level& level) { return level.shared; });
  tile_.pad_shift = best_pad_shift(levels, word_bytes / element_bytes, word_bytes);
  return true;
}

std::optional<Tiling> Tiling::of(const Strided& shape, std::uint64_t alignment) {
  Index bits = alignment | shape.width() | sizeof(std::uint64_t);
  for (const Axis& axis : shape.axes()) bits |= static_cast<Index>(axis.from | axis.to);
  Tiling tiling;
  tiling.element_bytes = static_cast<std::uint8_t>(1U << std::countr_zero(bits));
  tiling.is_packed = tiling.element_bytes < sizeof(PackedWord) && alignment >= sizeof(PackedWord);
  if (tiling.is_packed && tiling.lay_out(shape)) return tiling;
  tiling.is_packed = false;
  return tiling.lay_out(shape) ? std::optional(tiling) : std::nullopt;
}

JobParts Tiling::job(Ends ends) const {
  JobParts parts(Job::Kind::tiles, ends, 1);
  parts.tile = &tile_;
  for (const Tile::Edge& edge : tile_.edges) parts.job.units *= edge.tiles.count.divisor;
  for (const Axis& axis : outer_.axes()) parts.add_axis(axis);
  return parts;
}

}  // namespace copyplan::cuda

#include "host/copy.hpp"

#include <algorithm>

#include "host/narrow.hpp"
#include "host/processor.hpp"
#include "pieces.hpp"

namespace copyplan::detail {
namespace {

// Copies each run some runs after it was given, so that its cache misses are under way by then.
class Pipeline {
 public:
  explicit Pipeline(Stores stores) : streams_(stores == Stores::streamed) {}

  [[gnu::always_inline]] void add(const std::byte* from, std::byte* to, Index bytes) {
    // A long run is cut into pages, where the processor's own prefetching stops. They begin at
    // cache lines of the destination, so that no line is written in two parts.
    while (bytes > kPageBytes) {
      const Index part = kPageBytes - std::bit_cast<std::uintptr_t>(to) % kCacheLine;
      push({from, to, part});
      from += part;
      to += part;
      bytes -= part;
    }
    if (bytes > 0) push({from, to, bytes});
  }

  void finish() {
    for (Index i = given_ - std::min(given_, kDepth); i < given_; ++i) {
      copy(runs_[i % kDepth], runs_[std::min(i + 1, given_ - 1) % kDepth].from);
    }
    if (streams_) finish_streaming();
  }

 private:
  static constexpr Index kDepth = 16;
  static constexpr Index kShortRun = 512;
  static constexpr Index kPageBytes = 4096;

  struct Run {
    const std::byte* from;
    std::byte* to;
    Index bytes;
  };

  static bool is_at_line(const std::byte* address) {
    return std::bit_cast<std::uintptr_t>(address) % kCacheLine == 0;
  }
  [[nodiscard]] bool is_streamed(const Run& run) const {
    return streams_ && run.bytes >= 2 * kCacheLine;
  }

  [[gnu::always_inline]] void push(const Run& run) {
    if (run.bytes <= kShortRun) {
      prefetch_lines(run.from, run.bytes);
      if (!is_streamed(run)) prefetch_lines(run.to, run.bytes);
    }
    if (is_streamed(run)) {  // Only whole lines are streamed.
      if (!is_at_line(run.to)) __builtin_prefetch(run.to);
      if (!is_at_line(run.to + run.bytes)) __builtin_prefetch(run.to + run.bytes);
    }
    Run& oldest = runs_[given_ % kDepth];
    if (given_ >= kDepth) copy(oldest, runs_[(given_ + 1) % kDepth].from);
    oldest = run;
    ++given_;
  }

  // A long run's misses are started during the run before it.
  [[gnu::always_inline]] void copy(const Run& run, const std::byte* next) const {
    if (is_streamed(run)) return stream_lines(run.to, run.from, run.bytes, next);
    if (run.bytes > kShortRun) prefetch_lines(next, 4 * kCacheLine);
    std::memcpy(run.to, run.from, run.bytes);
  }

  bool streams_;
  Index given_ = 0;
  std::array<Run, kDepth> runs_;
};

bool is_narrow(const Strided& shape) { return shape.width() <= kNarrowBytes && shape.dims() > 1; }

void copy_runs(const Transfer& transfer, Stores stores) {
  Pipeline pipeline(stores);
  const std::byte* const from = transfer.source(0);
  std::byte* const to = transfer.target(0);
  transfer.for_each_block([&](const Block& block) __attribute__((always_inline)) {
    pipeline.add(from + block.from, to + block.to, block.bytes);
  });
  pipeline.finish();
}

// The transfer has no indices.
void copy_directly(const Transfer& transfer, Stores stores) {
  if (!is_narrow(transfer.shape)) return copy_runs(transfer, stores);
  copy_narrow(transfer.source(transfer.from_offset), transfer.target(transfer.to_offset),
              transfer.shape);
}

// Each tile is read in the source's order, permuted in the cache, and written in the destination's
// order. Memory then sees only long runs, and strides that are powers of two cannot crowd the
// cache.
void copy_in_tiles(const Transfer& transfer, Stores stores) {
  constexpr Index kTileBytes = 32 << 10;
  if (transfer.shape.bytes() <= kTileBytes / 8) return copy_directly(transfer, stores);
  alignas(kCacheLine) std::array<std::byte, 2 * kTileBytes> room;
  const Storage cache{host(), room.data(), room.size()};
  const Pieces tiles(transfer, tile_of(transfer.shape, kTileBytes));
  for (Index i = 0; i < tiles.size(); ++i) {
    const Legs in(facing(tiles[i], Side::source), cache, 0);
    const Legs out(facing(in.second, Side::destination), cache, kTileBytes);
    copy_directly(in.first, Stores::cached);
    copy_directly(out.first, Stores::cached);
    copy_directly(out.second, stores);
  }
}

}  // namespace

bool wants_tiles(const Strided& shape) { return is_narrow(shape) && is_permuted(shape); }

void copy_on_this_thread(const Transfer& transfer, Stores stores) {
  if (!is_narrow(transfer.shape)) return copy_runs(transfer, stores);
  if (transfer.shape.empty()) return;
  Transfer item = facing(transfer, Side::destination);
  const Indexing indexing = item.indexing.value_or(Indexing{});
  const Block first{item.from_offset, item.to_offset};
  const auto copy = wants_tiles(item.shape) ? copy_in_tiles : copy_directly;
  item.indexing.reset();
  for (Index position = 0; position < transfer.items(); ++position) {
    item.from_offset = first.from + indexing.from.offset_at(position);
    item.to_offset = first.to + indexing.to.offset_at(position);
    copy(item, stores);
  }
}

}  // namespace copyplan::detail

#pragma once

// The permute kernel. A block reads a tile in the source's order into shared memory, and writes it
// out in the destination's order, so that both sides see long stretches.

#include "cuda/kernels/job.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): device code has no std::array.

namespace copyplan::cuda {

inline constexpr unsigned kTileThreads = 256;
inline constexpr unsigned kTileBytes = 16 << 10;
inline constexpr unsigned kLeastPadShift = 7;
/// The word in which elements of one or two bytes are packed, where their strides allow that.
using PackedWord = std::uint32_t;

/// The words of each tile that one thread moves.
COPYPLAN_HOST_DEVICE constexpr unsigned slots_for(std::size_t word_bytes) {
  return word_bytes == 8 ? 8 : 16;
}

/// The blocks that a multiprocessor has registers for.
COPYPLAN_HOST_DEVICE constexpr unsigned resident_tiles(std::size_t word_bytes) {
  return word_bytes == 8 ? 3 : 2;
}

/// Where a tile's byte lies in shared memory. A word is skipped every `1 << pad_shift` bytes, which
/// spreads a column over the banks.
COPYPLAN_HOST_DEVICE constexpr std::uint32_t padded(std::uint32_t place, unsigned pad_shift,
                                                    unsigned word_bytes) {
  return place + (place >> pad_shift) * (word_bytes < 4 ? 4 : word_bytes);
}
inline constexpr unsigned kSharedBytes = padded(kTileBytes, kLeastPadShift, 8);

/// The elements of a tile, in one order.
struct Walk {
  struct Level {
    Divider count;
    std::uint32_t step;  ///< In bytes. A negative one wraps around.
  };

  /// Adds the offset of element `k` of each of a thread's words. Past the tile's end the last word
  /// is repeated, which spares every access a test.
  template <unsigned N>
  COPYPLAN_KERNEL_CODE void add_offsets(unsigned thread, unsigned last_word, unsigned pack,
                                        unsigned k, std::uint32_t (&offsets)[N]) const {
    std::uint32_t numbers[N];
    COPYPLAN_UNROLL
    for (unsigned i = 0; i < N; ++i) {
      const unsigned word = thread + i * kTileThreads;
      numbers[i] = (word < last_word ? word : last_word) * pack + k;
    }
    COPYPLAN_DO_NOT_UNROLL
    for (unsigned level = 0; level + 1 < rank; ++level) {
      COPYPLAN_UNROLL
      for (unsigned i = 0; i < N; ++i) {
        offsets[i] += levels[level].count.split(numbers[i]) * levels[level].step;
      }
    }
    COPYPLAN_UNROLL
    for (unsigned i = 0; i < N; ++i) offsets[i] += numbers[i] * levels[rank - 1].step;
  }

  Level levels[Strided::kMaxAxes + 1];
  std::uint32_t rank;
};

/// All tiles of a job have this shape, so a thread works out its offsets once.
struct Tile {
  /// An axis that takes several tiles. The last is moved back to fit, and so repeats some bytes.
  struct Edge {
    JobAxis tiles;
    Ends overshoot;
  };

  Walk reading;  ///< The source, in its own order, which is also that of shared memory.
  Walk writing;  ///< The destination, in its own order.
  Walk picking;  ///< Shared memory, in the destination's order.
  std::uint32_t words;
  std::uint32_t source_lead;  ///< Bytes from the tile's lowest source address to its first element.
  std::uint32_t pad_shift;
  Edge edges[2];
};

/// One thread's part in its block's tiles. The block does `read` and `put`, then a barrier, then
/// `write`. It may read the next tile before it writes this one.
template <class Element, class Word>
class TileThread {
 public:
  COPYPLAN_KERNEL_CODE TileThread(const Job& job, unsigned thread)
      : job_(job), tile_(job.part<Tile>(job.tile_at)), thread_(thread) {
    COPYPLAN_UNROLL
    for (unsigned i = 0; i < kSlots; ++i) from_[i] = tile_.source_lead;
    tile_.reading.add_offsets(thread_, tile_.words - 1, kPack, 0, from_);
  }

  /// Comes once before the first `write`, best while the first `read` is under way.
  COPYPLAN_KERNEL_CODE void plan_writes() {
    tile_.writing.add_offsets(thread_, tile_.words - 1, kPack, 0, to_);
    COPYPLAN_UNROLL
    for (unsigned k = 0; k < kPack; ++k) {
      std::uint32_t places[kSlots]{};
      tile_.picking.add_offsets(thread_, tile_.words - 1, kPack, k, places);
      COPYPLAN_UNROLL
      for (unsigned i = 0; i < kSlots; ++i) {
        const unsigned element = i * kPack + k;
        const std::uint32_t place = padded(places[i], tile_.pad_shift, sizeof(Word)) & 0xffff;
        picks_[element / 2] |= place << 16 * (element % 2);
      }
    }
  }

  COPYPLAN_KERNEL_CODE void read(std::uint32_t unit) {
    Spots<1> spot{{unit}, {job_.ends.from - tile_.source_lead}, {job_.ends.to}, {true}};
    COPYPLAN_UNROLL
    for (const Tile::Edge& edge : tile_.edges) {
      const std::uint32_t step = edge.tiles.count.split(spot.number[0]);
      const bool is_last = step + 1 == edge.tiles.count.divisor;
      spot.from[0] += step * edge.tiles.from - (is_last ? edge.overshoot.from : 0);
      spot.to[0] += step * edge.tiles.to - (is_last ? edge.overshoot.to : 0);
    }
    locate(job_, spot);
    next_target_ = spot.is_live[0] ? spot.to[0] : 0;
    if (next_target_ == 0) return;
    COPYPLAN_UNROLL
    for (unsigned i = 0; i < kSlots; ++i) {
      forget(from_[i]);
      words_[i] = load_global<Word>(spot.from[0] + from_[i]);
    }
  }

  COPYPLAN_KERNEL_CODE void put(std::byte* shared) {
    target_ = next_target_;
    const std::uint32_t first = padded(thread_ * sizeof(Word), tile_.pad_shift, sizeof(Word));
    std::uint32_t apart = padded(kTileThreads * sizeof(Word), tile_.pad_shift, sizeof(Word));
    forget(apart);
    COPYPLAN_UNROLL
    for (unsigned i = 0; i < kSlots; ++i) {
      std::memcpy(aligned<Word>(shared + first + i * apart), &words_[i], sizeof(Word));
    }
  }

  COPYPLAN_KERNEL_CODE void write(std::byte* shared) {
    if (target_ == 0) return;
    COPYPLAN_UNROLL
    for (std::uint32_t& pair : picks_) forget(pair);
    COPYPLAN_UNROLL
    for (unsigned i = 0; i < kSlots; ++i) {
      Word word = 0;
      COPYPLAN_UNROLL
      for (unsigned k = 0; k < kPack; ++k) {
        const unsigned element = i * kPack + k;
        const std::uint32_t place = picks_[element / 2] >> 16 * (element % 2) & 0xffff;
        Element value;
        std::memcpy(&value, aligned<Element>(shared + place), sizeof(value));
        word |= static_cast<Word>(Word{value} << 8 * kElementBytes * k);
      }
      forget(to_[i]);
      store(target_ + to_[i], word);
    }
  }

 private:
  static constexpr unsigned kElementBytes = sizeof(Element);
  static constexpr unsigned kPack = sizeof(Word) / kElementBytes;
  static constexpr unsigned kSlots = slots_for(sizeof(Word));

  template <class Value>
  static COPYPLAN_KERNEL_CODE void* aligned(std::byte* place) {
    return __builtin_assume_aligned(place, sizeof(Value));
  }

  const Job& job_;
  const Tile& tile_;
  unsigned thread_;
  std::uint32_t from_[kSlots]{};
  std::uint32_t to_[kSlots]{};
  std::uint32_t picks_[kSlots * kPack / 2]{};  // Places in shared memory, 16 bits each.
  Word words_[kSlots]{};
  Address next_target_ = 0;  // These two are zero for a tile whose item is left out.
  Address target_ = 0;
};

/// Calls `use` with the `Element` and the `Word` that a launch asks for, as values.
template <class Use>
auto with_tile_types(unsigned element_bytes, bool is_packed, Use use) {
  using std::uint16_t;
  using std::uint8_t;
  switch (element_bytes) {
    case 1: return is_packed ? use(uint8_t{}, PackedWord{}) : use(uint8_t{}, uint8_t{});
    case 2: return is_packed ? use(uint16_t{}, PackedWord{}) : use(uint16_t{}, uint16_t{});
    case 4: return use(std::uint32_t{}, std::uint32_t{});
    default: return use(std::uint64_t{}, std::uint64_t{});
  }
}

}  // namespace copyplan::cuda

// NOLINTEND(modernize-avoid-c-arrays)

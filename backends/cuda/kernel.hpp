#pragma once

// What the kernels do, written so that a CPU can run it too. kernel.cu only launches it.

#include <cstdint>
#include <cstring>

#include "copyplan/backends/transfer.hpp"

#ifdef __CUDA_ARCH__
#define COPYPLAN_UNROLL _Pragma("unroll")
#else
#define COPYPLAN_UNROLL
#endif

// NOLINTBEGIN(modernize-avoid-c-arrays, performance-no-int-to-ptr): device code has no std::array,
// and does arithmetic on addresses.

namespace copyplan::cuda {

using Address = std::uint64_t;

inline constexpr unsigned kThreadShift = 8;
inline constexpr unsigned kThreads = 1U << kThreadShift;
/// The most that one group of threads moves at a time. Longer runs are shared among groups.
inline constexpr std::uint64_t kItemBytes = 32 << 10;

/// Copies between two allocations, cut into items. A group of `1 << lane_shift` threads moves an
/// item, and a block of threads a tile: as many items as it has groups.
struct Job {
  enum Kind : std::uint8_t {
    strided,  ///< Rows of `width` bytes.
    uniform,  ///< Runs of `width` bytes, by a table of two 32-bit offsets each.
    ragged,   ///< A table of `Block`s, each one item.
  };

  Address from;
  Address to;
  std::uint64_t width;
  std::uint64_t items;
  std::uint64_t end_tile;       ///< Tiles are numbered through all jobs of a launch.
  std::uint64_t rows_or_table;  ///< Rows in a plane; a table's address, or its word in the launch.
  std::uint64_t from_row, from_plane, to_row, to_plane;
  Kind kind;
  std::uint8_t lane_shift;
  std::uint8_t offset_shift;  ///< A uniform table counts in units of this many bits.
  bool table_is_inline;
};
inline constexpr std::size_t kJobWords = sizeof(Job) / sizeof(std::uint64_t);

/// A kernel's parameter: its jobs, then their small tables, which so need no transfer of their own.
template <std::size_t Words>
struct Parameters {
  std::uint64_t tiles;
  union {
    Job jobs[Words / kJobWords];
    std::uint64_t words[Words];
  };
};
inline constexpr std::size_t kLaunchWords = 511;  // Parameters may take 4 KiB.

struct Launch {
  Parameters<kLaunchWords> parameters;

  std::size_t used_words;
};

struct Run {
  Address from;
  Address to;
  std::uint32_t bytes;
};

template <class Word>
COPYPLAN_HOST_DEVICE Word load(Address address) {
#ifdef __CUDA_ARCH__
  const auto* const word = reinterpret_cast<const Word*>(address);
  __builtin_assume(__isGlobal(word));
  return *word;
#else
  Word word;
  std::memcpy(&word, reinterpret_cast<const Word*>(address), sizeof(word));
  if (address % sizeof(word) != 0) __builtin_trap();  // As a GPU would.
  return word;
#endif
}

template <class Word>
COPYPLAN_HOST_DEVICE void store(Address address, Word value) {
#ifdef __CUDA_ARCH__
  auto* const word = reinterpret_cast<Word*>(address);
  __builtin_assume(__isGlobal(word));
  *word = value;
#else
  if (address % sizeof(value) != 0) __builtin_trap();
  std::memcpy(reinterpret_cast<Word*>(address), &value, sizeof(value));
#endif
}

/// The run of one item of a tile. It has no bytes if the tile has no such item. `job` is a cursor
/// that moves forward with `tile`.
template <std::size_t Words>
COPYPLAN_HOST_DEVICE Run find_run(const Parameters<Words>& launch, unsigned& job_index,
                                  std::uint64_t tile, unsigned slot) {
  while (tile >= launch.jobs[job_index].end_tile) ++job_index;
  const Job& job = launch.jobs[job_index];
  const std::uint64_t first_tile = job_index == 0 ? 0 : launch.jobs[job_index - 1].end_tile;
  const std::uint64_t item = ((tile - first_tile) << (kThreadShift - job.lane_shift)) + slot;
  if (slot >= kThreads >> job.lane_shift || item >= job.items) return {0, 0, 0};

  const auto entry = [&](std::uint64_t word) {
    return job.table_is_inline ? launch.words[job.rows_or_table + word]
                               : load<std::uint64_t>(job.rows_or_table + 8 * word);
  };
  if (job.kind == Job::ragged) {
    return {job.from + entry(3 * item), job.to + entry(3 * item + 1),
            static_cast<std::uint32_t>(entry(3 * item + 2))};
  }
  std::uint64_t row = item;
  std::uint64_t skip = 0;
  if (job.width > kItemBytes) {
    const std::uint64_t items_per_row = (job.width + kItemBytes - 1) / kItemBytes;
    row = item / items_per_row;
    skip = (item - row * items_per_row) * kItemBytes;
  }
  const std::uint64_t left = job.width - skip;
  Run run{job.from + skip, job.to + skip,
          static_cast<std::uint32_t>(left < kItemBytes ? left : kItemBytes)};
  if (job.kind == Job::uniform) {
    const std::uint64_t offsets = entry(row);
    run.from += (offsets & 0xffffffff) << job.offset_shift;
    run.to += offsets >> 32 << job.offset_shift;
  } else {
    const std::uint64_t plane = row < job.rows_or_table ? 0 : row / job.rows_or_table;
    row -= plane * job.rows_or_table;
    run.from += plane * job.from_plane + row * job.from_row;
    run.to += plane * job.to_plane + row * job.to_row;
  }
  return run;
}

struct alignas(16) Wide {
  std::uint64_t low;
  std::uint64_t high;
};

/// One lane's share of `count` words. It has several loads in flight before its first store.
template <class Word, unsigned Depth, class Fetch>
COPYPLAN_HOST_DEVICE void move_words(Address to, unsigned count, unsigned lane, unsigned lanes,
                                     Fetch fetch) {
  // A warp's stores line up with the destination's 128-byte lines, which cross the host link whole.
  // Words before the first wrap around, and so fail the same test as those past the last.
  const auto lead = lanes < 32 ? 0 : static_cast<unsigned>(to % 128 / sizeof(Word));
  for (unsigned place = lane; place < count + lead; place += Depth * lanes) {
    const unsigned first = place - lead;
    Word words[Depth]{};
    COPYPLAN_UNROLL
    for (unsigned i = 0; i < Depth; ++i) {
      if (first + i * lanes < count) words[i] = fetch(first + i * lanes);
    }
    COPYPLAN_UNROLL
    for (unsigned i = 0; i < Depth; ++i) {
      if (first + i * lanes < count) store(to + sizeof(Word) * (first + i * lanes), words[i]);
    }
  }
}

template <class Word, unsigned Depth>
COPYPLAN_HOST_DEVICE void move_aligned(const Run& run, unsigned lane, unsigned lanes) {
  move_words<Word, Depth>(run.to, run.bytes / unsigned{sizeof(Word)}, lane, lanes,
                          [&](unsigned i) { return load<Word>(run.from + sizeof(Word) * i); });
}

/// Stores whole words, each put together from two of the source's, and the ends byte by byte. It
/// reads nothing outside the run, which has at least 64 bytes.
COPYPLAN_HOST_DEVICE inline void move_unaligned(const Run& run, unsigned lane, unsigned lanes) {
  auto head = static_cast<unsigned>((0 - run.to) % 16);
  const auto skew = static_cast<unsigned>((run.from + head) % 16);
  if (head < skew) head += 16;
  const unsigned count = (run.bytes - head - (16 - skew) % 16) / 16;
  for (unsigned i = lane; i < run.bytes - 16 * count; i += lanes) {
    const unsigned at = i < head ? i : i + 16 * count;
    store(run.to + at, load<std::uint8_t>(run.from + at));
  }
  const Run body{run.from + head - skew, run.to + head, 16 * count};
  if (skew == 0) return move_aligned<Wide, 4>(body, lane, lanes);
  move_words<Wide, 2>(body.to, count, lane, lanes, [&](unsigned i) {
    const auto a = load<Wide>(body.from + sizeof(Wide) * i);
    const auto b = load<Wide>(body.from + sizeof(Wide) * (i + 1));
    const unsigned bits = 8 * (skew % 8);
    const auto joined = [&](std::uint64_t x, std::uint64_t y) {
      return x >> bits | y << 1 << (63 - bits);
    };
    const std::uint64_t middle = skew < 8 ? a.high : b.low;
    return Wide{joined(skew < 8 ? a.low : a.high, middle),
                joined(middle, skew < 8 ? b.low : b.high)};
  });
}

COPYPLAN_HOST_DEVICE inline void move_run(const Run& run, unsigned lane, unsigned lanes) {
  const auto low_bits = static_cast<unsigned>(run.from | run.to | run.bytes);
  if (low_bits % 16 == 0) return move_aligned<Wide, 4>(run, lane, lanes);
  if (low_bits % 8 == 0) return move_aligned<std::uint64_t, 4>(run, lane, lanes);
  if (run.bytes >= 64) return move_unaligned(run, lane, lanes);
  if (low_bits % 4 == 0) return move_aligned<std::uint32_t, 1>(run, lane, lanes);
  move_aligned<std::uint8_t, 4>(run, lane, lanes);
}

/// The fill kernel's parameter. The pattern has been repeated to a whole number of words.
struct FillJob {
  Address to;
  std::uint64_t row_words, rows, planes;
  std::uint64_t row_pitch, plane_pitch;
  unsigned word_bytes;
  unsigned pattern_words;
  alignas(16) std::uint8_t pattern[Fill::kMaxPattern];
};

template <class Word>
COPYPLAN_HOST_DEVICE void fill_words(const FillJob& job, std::uint64_t first, std::uint64_t step) {
  for (std::uint64_t i = first; i < job.row_words * job.rows * job.planes; i += step) {
    const std::uint64_t row = i < job.row_words ? 0 : i / job.row_words;
    const std::uint64_t plane = row < job.rows ? 0 : row / job.rows;
    const std::uint64_t column = i - row * job.row_words;
    const std::uint64_t phase = job.pattern_words == 1 ? 0 : column % job.pattern_words;
    Word word;
    std::memcpy(&word, __builtin_assume_aligned(&job.pattern[sizeof(Word) * phase], sizeof(Word)),
                sizeof(Word));
    store(job.to + plane * job.plane_pitch + (row - plane * job.rows) * job.row_pitch +
              sizeof(Word) * column,
          word);
  }
}

/// The share of thread `first` of `step`.
COPYPLAN_HOST_DEVICE inline void fill_share(const FillJob& job, std::uint64_t first,
                                            std::uint64_t step) {
  if (job.word_bytes == 16) return fill_words<Wide>(job, first, step);
  if (job.word_bytes == 4) return fill_words<std::uint32_t>(job, first, step);
  fill_words<std::uint8_t>(job, first, step);
}

}  // namespace copyplan::cuda

// NOLINTEND(modernize-avoid-c-arrays, performance-no-int-to-ptr)

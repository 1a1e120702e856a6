#pragma once

// How some lanes of a warp move contiguous bytes of any length and alignment.

#include "cuda/kernels/memory.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): device code has no std::array.

namespace copyplan::cuda {

inline constexpr unsigned kLineBytes = 128;

struct Run {
  Address from;
  Address to;
  std::uint32_t bytes;
};

/// One lane's share of `count` words. It has several loads in flight before its first store.
template <class Word, unsigned Depth, class Fetch>
COPYPLAN_KERNEL_CODE void move_words(Address to, unsigned count, unsigned lane, unsigned lanes,
                                     Fetch fetch) {
  // A warp's stores line up with the destination's lines, which cross the host link whole.
  // Words before the first wrap around, and so fail the same test as those past the last.
  const auto lead = lanes < kWarp ? 0 : static_cast<unsigned>(to % kLineBytes / sizeof(Word));
  COPYPLAN_DO_NOT_UNROLL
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
COPYPLAN_KERNEL_CODE void move_aligned(const Run& run, unsigned lane, unsigned lanes) {
  move_words<Word, Depth>(run.to, run.bytes / unsigned{sizeof(Word)}, lane, lanes, [&](unsigned i) {
    return load_global<Word>(run.from + sizeof(Word) * i);
  });
}

/// Stores whole words, each put together from two of the source's, which is `skew` bytes past a
/// word.
COPYPLAN_KERNEL_CODE void move_skewed(const Run& body, unsigned skew, unsigned lane,
                                      unsigned lanes) {
  move_words<Wide, 4>(body.to, body.bytes / 16, lane, lanes, [&](unsigned i) {
    const auto a = load_global<Wide>(body.from + sizeof(Wide) * i);
    const auto b = load_global<Wide>(body.from + sizeof(Wide) * (i + 1));
    const unsigned bits = 8 * (skew % 8);
    const auto joined = [&](std::uint64_t x, std::uint64_t y) {
      return x >> bits | y << 1 << (63 - bits);
    };
    const std::uint64_t middle = skew < 8 ? a.high : b.low;
    return Wide{joined(skew < 8 ? a.low : a.high, middle),
                joined(middle, skew < 8 ? b.low : b.high)};
  });
}

/// Moves whole words, and the ends byte by byte. It reads nothing outside the run, which has at
/// least 64 bytes.
COPYPLAN_KERNEL_CODE void move_unaligned(const Run& run, unsigned lane, unsigned lanes) {
  auto head = static_cast<unsigned>((0 - run.to) % 16);
  const auto skew = static_cast<unsigned>((run.from + head) % 16);
  if (head < skew) head += 16;
  const unsigned body_bytes = (run.bytes - head - (16 - skew) % 16) / 16 * 16;
  const unsigned end_bytes = run.bytes - body_bytes;
  const auto place_of = [&](unsigned i) { return i < head ? i : i + body_bytes; };

  // A lane's first byte is in flight together with its words.
  std::uint8_t first = 0;
  if (lane < end_bytes) first = load_global<std::uint8_t>(run.from + place_of(lane));
  const Run body{run.from + head - skew, run.to + head, body_bytes};
  if (skew == 0) {
    move_aligned<Wide, 4>(body, lane, lanes);
  } else {
    move_skewed(body, skew, lane, lanes);
  }
  if (lane < end_bytes) store(run.to + place_of(lane), first);
  COPYPLAN_DO_NOT_UNROLL
  for (unsigned i = lane + lanes; i < end_bytes; i += lanes) {
    store(run.to + place_of(i), load_global<std::uint8_t>(run.from + place_of(i)));
  }
}

COPYPLAN_KERNEL_CODE void move_run(const Run& run, unsigned lane, unsigned lanes) {
  const auto low_bits = static_cast<unsigned>(run.from | run.to | run.bytes);
  if (low_bits % 16 == 0) return move_aligned<Wide, 4>(run, lane, lanes);
  if (low_bits % 8 == 0) return move_aligned<std::uint64_t, 4>(run, lane, lanes);
  if (run.bytes >= 64) return move_unaligned(run, lane, lanes);
  if (low_bits % 4 == 0) return move_aligned<std::uint32_t, 1>(run, lane, lanes);
  move_aligned<std::uint8_t, 4>(run, lane, lanes);
}

}  // namespace copyplan::cuda

// NOLINTEND(modernize-avoid-c-arrays)

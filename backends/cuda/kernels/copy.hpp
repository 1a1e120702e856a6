#pragma once

// The copy kernel. Its warps take turns at the jobs of a launch, and never wait for each other.

#include "copyplan/backends/transfer.hpp"
#include "cuda/kernels/job.hpp"
#include "cuda/kernels/runs.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): device code has no std::array.

namespace copyplan::cuda {

/// The words that a thread has in flight.
inline constexpr unsigned kDepth = 4;

template <class Word>
COPYPLAN_KERNEL_CODE void move_spots(const Spots<kDepth>& spots) {
  Word words[kDepth]{};
  COPYPLAN_UNROLL
  for (unsigned i = 0; i < kDepth; ++i) {
    if (spots.is_live[i]) words[i] = load<Word>(spots.from[i]);
  }
  COPYPLAN_UNROLL
  for (unsigned i = 0; i < kDepth; ++i) {
    if (spots.is_live[i]) store(spots.to[i], words[i]);
  }
}

COPYPLAN_KERNEL_CODE void take_words(const Job& job, std::uint32_t turn, unsigned lane) {
  const Address source = job.pattern_at == 0 ? job.ends.from : job.address_of(job.pattern_at);
  Spots<kDepth> spots;
  COPYPLAN_UNROLL
  for (unsigned i = 0; i < kDepth; ++i) {
    const std::uint32_t unit = (turn * kDepth + i) * kWarp + lane;
    spots.is_live[i] = unit < job.units;
    spots.number[i] = spots.is_live[i] ? unit : job.units - 1;
    const std::uint32_t skip = job.units_in_run.split(spots.number[i]) << job.shift;
    spots.from[i] = source + skip;
    spots.to[i] = job.ends.to + skip;
  }
  locate(job, spots);
  switch (job.shift) {
    case 0: return move_spots<std::uint8_t>(spots);
    case 1: return move_spots<std::uint16_t>(spots);
    case 2: return move_spots<std::uint32_t>(spots);
    case 3: return move_spots<std::uint64_t>(spots);
    default: return move_spots<Wide>(spots);
  }
}

/// As `locate`, for a job of blocks. Returns the block's bytes.
COPYPLAN_KERNEL_CODE std::uint64_t locate_block(const Job& job, Spots<1>& spot) {
  const auto& selection = job.part<Selection>(job.selection_at);
  const Address block =
      job.list_of(selection.from) + sizeof(Block) * selection.positions.split(spot.number[0]);
  spot.from[0] += load<std::uint64_t>(block + offsetof(Block, from));
  spot.to[0] += load<std::uint64_t>(block + offsetof(Block, to));
  select_tensors(job, selection, spot);
  return load<std::uint64_t>(block + offsetof(Block, bytes));
}

COPYPLAN_KERNEL_CODE void take_runs(const Job& job, std::uint32_t turn, unsigned lane) {
  const std::uint32_t unit = turn * (kWarp >> job.shift) + (lane >> job.shift);
  if (unit >= job.units) return;
  Spots<1> spot{{unit}, {job.ends.from}, {job.ends.to}, {true}};
  const std::uint64_t piece = job.units_in_run.split(spot.number[0]);
  std::uint64_t end = job.width;
  if (job.kind == Job::Kind::blocks) {
    end = locate_block(job, spot);
  } else {
    locate(job, spot);
  }
  std::uint64_t begin = 0;
  if (job.units_in_run.divisor > 1) {
    // Pieces meet at lines of the destination, so that only the run's own ends are ragged.
    const std::uint64_t lead = spot.to[0] % kLineBytes;
    const std::uint64_t piece_end = (piece + 1) * job.piece_bytes - lead;
    if (piece > 0) begin = piece_end - job.piece_bytes;
    if (piece_end < end) end = piece_end;
  }
  if (!spot.is_live[0] || end <= begin) return;
  const unsigned lanes = 1U << job.shift;
  move_run({spot.from[0] + begin, spot.to[0] + begin, static_cast<std::uint32_t>(end - begin)},
           lane & (lanes - 1), lanes);
}

/// All that one lane of warp `warp` of `warps` does.
template <std::size_t Bytes>
COPYPLAN_KERNEL_CODE void copy_share(const Parameters<Bytes>& launch, unsigned warp, unsigned warps,
                                     unsigned lane) {
  unsigned offset = 0;
  std::uint32_t first_turn = 0;
  for (std::uint32_t turn = warp; turn < launch.turns; turn += warps) {
    while (turn >= launch.job(offset).end_turn) {
      first_turn = launch.job(offset).end_turn;
      offset += launch.job(offset).bytes;
    }
    const Job& job = launch.job(offset);
    if (job.kind == Job::Kind::words) {
      take_words(job, turn - first_turn, lane);
    } else {
      take_runs(job, turn - first_turn, lane);
    }
  }
}

}  // namespace copyplan::cuda

// NOLINTEND(modernize-avoid-c-arrays)

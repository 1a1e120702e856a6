#pragma once

#include <bit>
#include <cstddef>

#include "copyplan/backends/indices.hpp"
#include "cuda/kernels/memory.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): device code has no std::array.

namespace copyplan::cuda {

/// Divides numbers below 2^31 by a multiplication and a shift, as a GPU has no division.
struct Divider {
  Divider() = default;
  explicit Divider(std::uint64_t by)
      : divisor(static_cast<std::uint32_t>(by)),
        shift(static_cast<std::uint32_t>(std::bit_width(by - 1))) {
    multiplier = static_cast<std::uint32_t>((((std::uint64_t{1} << shift) - by) << 32) / by + 1);
  }

  /// Leaves the quotient in `number`, and returns the remainder.
  COPYPLAN_KERNEL_CODE std::uint32_t split(std::uint32_t& number) const {
    const auto high = static_cast<std::uint32_t>(std::uint64_t{number} * multiplier >> 32);
    const std::uint32_t quotient = (high + number) >> shift;
    const std::uint32_t remainder = number - quotient * divisor;
    number = quotient;
    return remainder;
  }

  std::uint32_t divisor;
  std::uint32_t shift;
  std::uint32_t multiplier;
};

/// Two storages, as a kernel addresses them.
struct Ends {
  Address from = 0;
  Address to = 0;
};

/// Negative strides wrap around.
struct JobAxis {
  Divider count;
  std::uint64_t from;
  std::uint64_t to;
};

/// One side's `Table`.
struct JobTable {
  Address list;  ///< If `is_inline`, its offset in the job.
  std::uint64_t items;
  std::uint64_t stride;
  std::uint8_t index_bytes;  ///< Zero if there is no list.
  bool is_signed;
  bool wraps;
  bool is_inline;
  bool is_checked;
};

/// Repeats a job's item for each position in two lists, and all that for each of several tensors.
struct Selection {
  Divider positions;
  std::uint16_t ends_at;  ///< The offset in the job of each tensor's `Ends`; zero if there is one.
  std::uint8_t claim_bits;
  JobTable from;
  JobTable to;
  /// If not zero: a byte for each position, which the claim kernel sets if a later position has the
  /// same destination, and the `1 << claim_bits` words of that kernel's hash table.
  Address lost;
  Address claims;
  Address fault;  ///< An index out of range writes `ticket` here, unless this is zero.
  std::uint64_t ticket;
};

/// Copies of one shape, cut into units. A unit's number is, in mixed radix: its place in a run, its
/// step along each axis, its position in the lists, and its tensor.
///
/// In a launch, a job is followed by its axes, its `Selection` if it has one, and its small tables.
struct Job {
  enum class Kind : std::uint8_t {
    words,   ///< A thread moves a unit: an aligned word of `1 << shift` bytes.
    runs,    ///< `1 << shift` threads move a unit: a run of `width` bytes, or a piece of one.
    blocks,  ///< The same, but the source's list holds a `Block` for each run.
    tiles,   ///< A block of the permute kernel moves a unit, as the job's `Tile` says.
  };

  [[nodiscard]] COPYPLAN_KERNEL_CODE const std::byte* at(std::size_t offset) const {
    return reinterpret_cast<const std::byte*>(this) + offset;
  }
  template <class Part>
  [[nodiscard]] COPYPLAN_KERNEL_CODE const Part& part(std::size_t offset) const {
    return *reinterpret_cast<const Part*>(at(offset));
  }
  [[nodiscard]] COPYPLAN_KERNEL_CODE Address address_of(std::size_t offset) const {
    return reinterpret_cast<Address>(at(offset));
  }
  [[nodiscard]] COPYPLAN_KERNEL_CODE Address list_of(const JobTable& table) const {
    return table.is_inline ? address_of(table.list) : table.list;
  }

  Ends ends;
  std::uint64_t width;
  std::uint32_t units;
  std::uint32_t end_turn;  ///< A warp's turns are numbered through all jobs of a launch.
  Divider units_in_run;
  std::uint32_t piece_bytes;
  std::uint16_t bytes;         ///< From this job to the next.
  std::uint16_t selection_at;  ///< These three are offsets in the job, or zero.
  std::uint16_t tile_at;
  std::uint16_t pattern_at;  ///< Bytes that stand in for the source.
  Kind kind;
  std::uint8_t shift;
  std::uint8_t rank;
};

/// A kernel's parameter. Small tables travel in it, and so need no transfer of their own.
template <std::size_t Bytes>
struct Parameters {
  [[nodiscard]] COPYPLAN_HOST_DEVICE const Job& job(unsigned offset = 0) const {
    return *reinterpret_cast<const Job*>(&jobs[offset]);
  }

  std::uint32_t turns;
  alignas(16) std::byte jobs[Bytes];
};
inline constexpr std::size_t kLaunchBytes = 4080;  // Parameters may take 4 KiB.

/// How much of its time a warp of the copy kernel has whole lines in flight.
enum class Pace : std::uint8_t {
  full,  ///< Long runs of wide words.
  good,  ///< Wide words in runs of a few lines.
  poor,
};

struct Launch {
  Parameters<kLaunchBytes> parameters;
  std::size_t used_bytes;
  Pace pace;  ///< That of its slowest job.
  /// The following are for launches of one job. For the permute kernel, they pick its variant.
  std::uint8_t element_bytes;
  bool is_packed;
  std::uint32_t claimed_positions;  ///< If not zero, the claim kernel runs first.
};

/// Where `N` units of one thread lie. All of their loads are issued before any is waited for.
template <unsigned N>
struct Spots {
  std::uint32_t number[N];  ///< What is left of each unit's number.
  Address from[N];
  Address to[N];
  bool is_live[N];
};

/// An index, in the halves in which it is loaded.
struct RawIndex {
  std::uint32_t low;
  std::uint32_t high;
};

COPYPLAN_KERNEL_CODE RawIndex load_index(const Job& job, const JobTable& table,
                                         std::uint32_t position) {
  const Address address = job.list_of(table) + std::uint64_t{position} * table.index_bytes;
  RawIndex raw{position, 0};
  if (table.index_bytes > 0) raw.low = load<std::uint32_t>(address);
  if (table.index_bytes > 4) raw.high = load<std::uint32_t>(address + 4);
  return raw;
}

/// As `Table::at`.
COPYPLAN_KERNEL_CODE std::uint64_t item_of(const JobTable& table, RawIndex raw) {
  if (table.is_signed && table.index_bytes == 4) raw.high = 0 - (raw.low >> 31);
  const std::uint64_t index = std::uint64_t{raw.high} << 32 | raw.low;
  return index + (table.wraps && raw.high >> 31 != 0 ? table.items : 0);
}

/// Adds the addresses of the tensor that is left in a spot's number.
template <unsigned N>
COPYPLAN_KERNEL_CODE void select_tensors(const Job& job, const Selection& selection,
                                         Spots<N>& spots) {
  if (selection.ends_at == 0) return;
  COPYPLAN_UNROLL
  for (unsigned i = 0; i < N; ++i) {
    const auto ends =
        load<Wide>(job.address_of(selection.ends_at) + sizeof(Ends) * spots.number[i]);
    spots.from[i] += ends.low;
    spots.to[i] += ends.high;
  }
}

template <unsigned N>
COPYPLAN_KERNEL_CODE void select_items(const Job& job, const Selection& selection,
                                       Spots<N>& spots) {
  RawIndex sources[N];
  RawIndex targets[N];
  std::uint8_t lost[N];
  COPYPLAN_UNROLL
  for (unsigned i = 0; i < N; ++i) {
    const std::uint32_t position = selection.positions.split(spots.number[i]);
    sources[i] = load_index(job, selection.from, position);
    targets[i] = load_index(job, selection.to, position);
    lost[i] = selection.lost == 0 ? 0 : load<std::uint8_t>(selection.lost + position);
  }
  bool all_in_range = true;
  COPYPLAN_UNROLL
  for (unsigned i = 0; i < N; ++i) {
    const std::uint64_t source = item_of(selection.from, sources[i]);
    const std::uint64_t target = item_of(selection.to, targets[i]);
    const bool is_in_range = source < selection.from.items && target < selection.to.items;
    all_in_range &= is_in_range;
    spots.is_live[i] &= is_in_range && lost[i] == 0;
    spots.from[i] += source * selection.from.stride;
    spots.to[i] += target * selection.to.stride;
  }
  if (!all_in_range && selection.fault != 0) store(selection.fault, selection.ticket);
}

/// Takes spots whose numbers count runs, and adds the addresses of those runs.
template <unsigned N>
COPYPLAN_KERNEL_CODE void locate(const Job& job, Spots<N>& spots) {
  COPYPLAN_DO_NOT_UNROLL
  for (unsigned a = 0; a < job.rank; ++a) {
    const auto& axis = job.part<JobAxis>(sizeof(Job) + a * sizeof(JobAxis));
    COPYPLAN_UNROLL
    for (unsigned i = 0; i < N; ++i) {
      const std::uint32_t step = axis.count.split(spots.number[i]);
      spots.from[i] += step * axis.from;
      spots.to[i] += step * axis.to;
    }
  }
  if (job.selection_at == 0) return;
  const auto& selection = job.part<Selection>(job.selection_at);
  select_items(job, selection, spots);
  select_tensors(job, selection, spots);
}

}  // namespace copyplan::cuda

// NOLINTEND(modernize-avoid-c-arrays)

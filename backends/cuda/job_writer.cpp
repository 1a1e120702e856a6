#include "cuda/job_writer.hpp"

#include <algorithm>

#include "cuda/kernels/copy.hpp"

namespace copyplan::cuda {
namespace {

constexpr std::size_t aligned(std::size_t bytes) { return (bytes + 15) / 16 * 16; }

}  // namespace

JobParts::JobParts(Job::Kind kind, Ends ends, std::uint64_t units_in_run) {
  job.kind = kind;
  job.ends = ends;
  job.units_in_run = Divider(units_in_run);
  job.units = static_cast<std::uint32_t>(units_in_run);
}

void JobParts::add_axis(const Axis& axis) {
  if (axis.count == 1) return;
  axes[job.rank++] = {Divider(axis.count), static_cast<std::uint64_t>(axis.from),
                      static_cast<std::uint64_t>(axis.to)};
  job.units *= static_cast<std::uint32_t>(axis.count);
}

Selection& JobParts::select(std::uint64_t positions, std::span<const Ends> all_tensors) {
  job.units *= static_cast<std::uint32_t>(positions * all_tensors.size());
  if (all_tensors.size() > 1) {
    tensors = all_tensors;
  } else {
    job.ends.from += all_tensors.front().from;
    job.ends.to += all_tensors.front().to;
  }
  Selection& made = selection.emplace();
  made.positions = Divider(positions);
  made.from.items = positions;
  made.to.items = positions;
  return made;
}

std::size_t JobParts::bytes() const {
  return aligned(sizeof(Job) + job.rank * sizeof(JobAxis)) +
         (selection ? aligned(sizeof(Selection)) : 0) +
         (tile != nullptr ? aligned(sizeof(Tile)) : 0) + tensors.size_bytes() +
         aligned(from_list.size()) + aligned(to_list.size()) + aligned(pattern.size());
}

std::uint32_t JobParts::turns() const {
  const unsigned units_in_turn = job.kind == Job::Kind::words ? kWarp * kDepth : kWarp >> job.shift;
  return (job.units + units_in_turn - 1) / units_in_turn;
}

void JobParts::write(std::byte* place, std::uint32_t end_turn) const {
  std::memcpy(place + sizeof(Job), axes.data(), job.rank * sizeof(JobAxis));
  std::size_t used = aligned(sizeof(Job) + job.rank * sizeof(JobAxis));
  // Returns the offset in the job, or zero for no bytes.
  const auto append = [&](std::span<const std::byte> part) {
    if (part.empty()) return std::uint16_t{0};
    const auto offset = static_cast<std::uint16_t>(used);
    std::memcpy(place + offset, part.data(), part.size());
    used += aligned(part.size());
    return offset;
  };
  Job head = job;
  if (selection) {
    Selection placed = *selection;
    const auto place_list = [&](JobTable& table, std::span<const std::byte> list) {
      table.is_inline = !list.empty();
      if (table.is_inline) table.list = append(list);
    };
    place_list(placed.from, from_list);
    place_list(placed.to, to_list);
    placed.ends_at = append(std::as_bytes(tensors));
    head.selection_at = append(std::as_bytes(std::span(&placed, 1)));
  }
  if (tile != nullptr) head.tile_at = append(std::as_bytes(std::span(tile, 1)));
  head.pattern_at = append(pattern);
  head.bytes = static_cast<std::uint16_t>(used);
  head.end_turn = end_turn;
  std::memcpy(place, &head, sizeof(head));
}

// Short runs go as words, each with an address of its own, so that no lane idles. Long runs spread
// that work over several words, and can put wide words together where the two sides are skewed.
JobParts copy_job(const Strided& shape, Ends ends, std::uint64_t alignment) {
  constexpr std::uint64_t kPieceBytes = kWarp * kDepth * sizeof(Wide);
  constexpr std::uint64_t kBytesForAWarp = 512;
  const std::uint64_t width = shape.width();
  const std::uint64_t word = std::min<std::uint64_t>(alignment, sizeof(Wide));
  const std::uint64_t least_run = word >= 8 ? kPieceBytes : word == 4 ? kBytesForAWarp : 96;
  const bool is_words = width < least_run;
  const std::uint64_t lead = alignment < kLineBytes ? kLineBytes - alignment : 0;
  const std::uint64_t pieces = width <= kPieceBytes ? 1 : (width + lead - 1) / kPieceBytes + 1;

  JobParts parts(is_words ? Job::Kind::words : Job::Kind::runs, ends,
                 is_words ? width / word : pieces);
  const std::uint64_t lanes = width < kBytesForAWarp ? 8 : kWarp;
  parts.job.shift = static_cast<std::uint8_t>(std::countr_zero(is_words ? word : lanes));
  if (word == sizeof(Wide) && width >= 2 * kLineBytes) {
    const bool has_full_pieces = pieces * kPieceBytes <= width + width / 8;
    parts.pace = !is_words && has_full_pieces ? Pace::full : Pace::good;
  }
  parts.job.width = width;
  parts.job.piece_bytes = kPieceBytes;
  for (const Axis& axis : shape.axes()) parts.add_axis(axis);
  return parts;
}

}  // namespace copyplan::cuda

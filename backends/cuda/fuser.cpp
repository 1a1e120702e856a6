#include "cuda/fuser.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "cuda/tune.hpp"

namespace copyplan::cuda {
namespace {

// The longest item of each size class of a ragged list, and the lanes that move one.
constexpr std::array<std::uint64_t, 3> kClassBytes{256, 4096, kItemBytes};
constexpr std::array<std::uint8_t, 3> kClassLaneShift{3, 5, kThreadShift};
// A ragged table is launched at this length, so that the GPU works while the next one is built.
constexpr std::size_t kRaggedEntries = 4096;
constexpr std::size_t kInlineTableWords = kLaunchWords - kJobWords;

// A lane for each word up to a warp, which keeps accesses whole; past that, eight words a lane.
std::uint8_t lane_shift_for(std::uint64_t width) {
  const std::uint64_t words = width % 16 == 0 || width > 64 ? (width + 15) / 16 : (width + 7) / 8;
  const std::uint64_t lanes = std::clamp<std::uint64_t>(
      words / TUNE(LANE_WORDS, 8), std::min<std::uint64_t>(words, 32), kThreads);
  return static_cast<std::uint8_t>(std::bit_width(lanes - 1));
}

Job rows_job(Job::Kind kind, std::uint64_t width, std::uint64_t rows) {
  Job job{};
  job.kind = kind;
  job.width = width;
  job.items = rows * ((width + kItemBytes - 1) / kItemBytes);
  job.lane_shift = lane_shift_for(width);
  return job;
}

}  // namespace

void Fuser::begin(Sink& sink, bool inline_only) {
  sink_ = &sink;
  inline_only_ = inline_only;
  job_count_ = inline_count_ = 0;
  launch_.parameters.tiles = 0;
  loose_.clear();
  for (std::vector<Block>& table : ragged_) table.clear();
}

bool Fuser::has_room(std::size_t words) const {
  return job_count_ * kJobWords + inline_count_ + words <= kLaunchWords;
}

void Fuser::flush() {
  if (job_count_ == 0) return;
  auto& parameters = launch_.parameters;
  const std::size_t first_table = job_count_ * kJobWords;
  for (Job& job : std::span(parameters.jobs).first(job_count_)) {
    job.rows_or_table += job.table_is_inline ? first_table : 0;
  }
  std::memcpy(&parameters.words[first_table], inline_words_.data(), 8 * inline_count_);
  launch_.used_words = first_table + inline_count_;
  sink_->launch(launch_);
  job_count_ = inline_count_ = 0;
  parameters.tiles = 0;
}

void Fuser::add_job(Job job, Ends ends) {
  if (!has_room(kJobWords)) flush();
  const unsigned tile_shift = kThreadShift - job.lane_shift;
  job.from = ends.from;
  job.to = ends.to;
  job.end_tile = launch_.parameters.tiles += ((job.items - 1) >> tile_shift) + 1;
  launch_.parameters.jobs[job_count_++] = job;
}

void Fuser::add_table(Job job, std::span<const std::byte> table, std::span<const Ends> ends) {
  const std::size_t words = table.size() / 8;
  job.table_is_inline = inline_only_ || has_room(words + ends.size() * kJobWords);
  if (!job.table_is_inline) job.rows_or_table = sink_->keep_table(table);
  bool is_placed = !job.table_is_inline;
  for (const Ends& pair : ends) {
    if (job.table_is_inline && !has_room(kJobWords + (is_placed ? 0 : words))) {
      flush();
      is_placed = false;
    }
    if (!std::exchange(is_placed, true)) {
      std::memcpy(&inline_words_[inline_count_], table.data(), table.size());
      job.rows_or_table = std::exchange(inline_count_, inline_count_ + words);
    }
    add_job(job, pair);
  }
}

void Fuser::add_strided(Ends ends, const Strided& shape) {
  const auto& [width, rows, planes] = shape.extent;
  Job job = rows_job(Job::strided, width, rows * planes);
  job.rows_or_table = rows;
  job.from_row = shape.from.row, job.from_plane = shape.from.plane;
  job.to_row = shape.to.row, job.to_plane = shape.to.plane;
  add_job(job, ends);
}

void Fuser::add_block(Ends ends, const Block& block) {
  const Block placed{ends.from + block.from, ends.to + block.to, block.bytes};
  if (block.bytes > 4 * kItemBytes)
    return add_strided({placed.from, placed.to}, {{block.bytes}, {}, {}});
  loose_.push_back(placed);
}

// False unless the blocks are of one size, and their offsets fit in 32 bits once shifted.
bool Fuser::add_uniform(std::span<const Block> blocks, std::span<const Ends> ends,
                        std::uint64_t too_long) {
  const std::uint64_t width = blocks.front().bytes;
  if (width != blocks.back().bytes || width == 0 || width >= too_long) return false;
  if (offsets_.size() < blocks.size()) offsets_.resize(blocks.size());
  std::uint64_t* entry = offsets_.data();
  std::uint64_t differences = 0;
  std::uint64_t offset_bits = 0;
  for (const Block block : blocks) {
    differences |= block.bytes ^ width;
    offset_bits |= block.from | block.to;
    *entry++ = block.from | block.to << 32;
  }
  const int shift = std::max(static_cast<int>(std::bit_width(offset_bits)) - 32, 0);
  if (differences != 0 || shift > std::countr_zero(offset_bits)) return false;
  if (shift > 0) {
    std::ranges::transform(blocks, offsets_.begin(), [&](const Block& block) {
      return block.from >> shift | block.to >> shift << 32;
    });
  }
  Job job = rows_job(Job::uniform, width, blocks.size());
  job.offset_shift = static_cast<std::uint8_t>(shift);
  add_table(job, std::as_bytes(std::span(offsets_).first(blocks.size())), ends);
  return true;
}

void Fuser::add_ragged_table(std::size_t size_class, std::span<const Ends> ends) {
  std::vector<Block>& table = ragged_[size_class];
  if (table.empty()) return;
  Job job{};
  job.kind = Job::ragged;
  job.items = table.size();
  job.lane_shift = kClassLaneShift[size_class];
  add_table(job, std::as_bytes(std::span(table)), ends);
  table.clear();
}

void Fuser::add_ragged(std::span<const Block> blocks, std::span<const Ends> ends,
                       std::uint64_t too_long) {
  const std::size_t most = inline_only_ ? kInlineTableWords / 3 : TUNE(RAGGED, kRaggedEntries);
  for (Block block : blocks) {
    if (block.bytes >= too_long) {
      sink_->pass_on(block);
      continue;
    }
    while (block.bytes > 0) {
      // A long block is cut where its destination is aligned, so only its ends are ragged.
      const std::uint64_t bytes =
          block.bytes <= kItemBytes ? block.bytes : kItemBytes - (ends.front().to + block.to) % 128;
      const std::size_t size_class = (bytes > kClassBytes[0]) + (bytes > kClassBytes[1]);
      ragged_[size_class].push_back({block.from, block.to, bytes});
      block = {block.from + bytes, block.to + bytes, block.bytes - bytes};
      if (ragged_[size_class].size() == most) {
        add_ragged_table(size_class, ends);
        flush();
      }
    }
  }
}

void Fuser::add_list(std::span<const Block> blocks, std::span<const Ends> ends,
                     std::uint64_t too_long) {
  const std::size_t most = inline_only_ ? kInlineTableWords : TUNE(UNIFORM, kMaxTableBytes / 8);
  while (!blocks.empty()) {
    const std::span<const Block> part = blocks.first(std::min(most, blocks.size()));
    blocks = blocks.subspan(part.size());
    if (!add_uniform(part, ends, too_long)) {
      add_ragged(part, ends, too_long);
    } else if (!blocks.empty()) {
      flush();
    }
  }
  for (std::size_t size_class = 0; size_class < ragged_.size(); ++size_class) {
    add_ragged_table(size_class, ends);
  }
}

void Fuser::finish() {
  const Ends absolute;
  if (!loose_.empty()) add_list(loose_, {&absolute, 1}, ~std::uint64_t{0});
  flush();
}

}  // namespace copyplan::cuda

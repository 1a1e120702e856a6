#include "cuda/fuser.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace copyplan::cuda {
namespace {

// The longest item of each size class of a ragged list, and the lanes that move one.
constexpr std::array<std::uint64_t, 3> kClassBytes{256, 4096, kItemBytes};
constexpr std::array<std::uint8_t, 3> kClassLaneShift{3, 5, kThreadShift};
// A ragged table is launched at this length, so that the GPU works while the next one is built.
constexpr std::array<std::size_t, 3> kClassEntries{4096, 4096, 1024};
constexpr std::size_t kInlineTableWords = kLaunchWords - kJobWords;

// A lane for each word up to a warp, which keeps accesses whole. Past that a lane takes up to eight
// words, once the job is large enough to keep the GPU busy all the same.
std::uint8_t lane_shift_for(std::uint64_t width, std::uint64_t rows) {
  constexpr std::uint64_t kBusyLanes = 32768;
  const std::uint64_t words = width % 16 == 0 || width > 64 ? (width + 15) / 16 : (width + 7) / 8;
  const std::uint64_t words_per_lane = std::clamp<std::uint64_t>(words * rows / kBusyLanes, 1, 8);
  const std::uint64_t lanes = std::clamp<std::uint64_t>(
      words / words_per_lane, std::min<std::uint64_t>(words, 32), kThreads);
  return static_cast<std::uint8_t>(std::bit_width(lanes - 1));
}

Job rows_job(Job::Kind kind, std::uint64_t width, std::uint64_t rows, std::size_t repeats = 1) {
  Job job{};
  job.kind = kind;
  job.width = width;
  job.items = rows * ((width + kItemBytes - 1) / kItemBytes);
  job.lane_shift = lane_shift_for(width, rows * repeats);
  return job;
}

std::size_t size_class_of(std::uint64_t bytes) {
  return std::size_t{bytes > kClassBytes[0]} + std::size_t{bytes > kClassBytes[1]};
}

Job ragged_job(std::size_t size_class, std::size_t items) {
  Job job{};
  job.kind = Job::ragged;
  job.items = items;
  job.lane_shift = kClassLaneShift[size_class];
  return job;
}

}  // namespace

void Fuser::begin(Sink& sink, bool inline_only) {
  sink_ = &sink;
  inline_only_ = inline_only;
  job_count_ = inline_count_ = 0;
  launch_.parameters.tiles = 0;
  loose_.clear();
  ragged_counts_ = {};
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

void Fuser::add_strided(Ends ends, const Pitched& shape) {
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
  if (offsets_.size() <= blocks.size()) offsets_.resize(blocks.size() + 1);
  std::uint64_t* const entry = offsets_.data();

  // Two blocks a step, as vectors: this loop is most of the time that a long list takes.
  using Pair = std::uint64_t __attribute__((vector_size(16)));
  using Halves = std::uint32_t __attribute__((vector_size(16)));
  static_assert(std::endian::native == std::endian::little);
  Pair pair_bits{};
  for (std::size_t i = 0; i < blocks.size(); i += 2) {
    const Block& first = blocks[i];
    const Block& second = blocks[std::min(i + 1, blocks.size() - 1)];
    Pair a;
    Pair b;
    std::memcpy(&a, &first, sizeof(a));
    std::memcpy(&b, &second, sizeof(b));
    if (((first.bytes ^ width) | (second.bytes ^ width)) != 0) return false;
    pair_bits |= a | b;
    const Halves packed =
        __builtin_shufflevector(std::bit_cast<Halves>(a), std::bit_cast<Halves>(b), 0, 2, 4, 6);
    std::memcpy(entry + i, &packed, sizeof(packed));
  }
  const std::uint64_t offset_bits = pair_bits[0] | pair_bits[1];
  const int shift = std::max(static_cast<int>(std::bit_width(offset_bits)) - 32, 0);
  if (shift > std::countr_zero(offset_bits)) return false;
  if (shift > 0) {
    std::ranges::transform(blocks, offsets_.begin(), [&](const Block& block) {
      return block.from >> shift | block.to >> shift << 32;
    });
  }
  Job job = rows_job(Job::uniform, width, blocks.size(), ends.size());
  job.offset_shift = static_cast<std::uint8_t>(shift);
  add_table(job, std::as_bytes(std::span(offsets_).first(blocks.size())), ends);
  return true;
}

void Fuser::add_ragged_table(std::size_t size_class, std::span<const Ends> ends) {
  const std::size_t count = std::exchange(ragged_counts_[size_class], 0);
  if (count == 0) return;
  add_table(ragged_job(size_class, count),
            std::as_bytes(std::span(ragged_[size_class]).first(count)), ends);
}

// Blocks of one size class are a table as they stand. Returns those after the last such table.
std::span<const Block> Fuser::add_alike(std::span<const Block> blocks, std::span<const Ends> ends) {
  const std::size_t size_class = size_class_of(blocks.front().bytes);
  const std::uint64_t least = size_class == 0 ? 1 : kClassBytes[size_class - 1] + 1;
  const std::uint64_t spread = kClassBytes[size_class] - least;
  const auto is_alike = [=](const Block& block) { return block.bytes - least <= spread; };
  for (const std::size_t count = kClassEntries[size_class];
       blocks.size() >= count && std::ranges::all_of(blocks.first(count), is_alike);
       blocks = blocks.subspan(count)) {
    add_table(ragged_job(size_class, count), std::as_bytes(blocks.first(count)), ends);
    flush();
  }
  return blocks;
}

void Fuser::add_ragged(std::span<const Block> blocks, std::span<const Ends> ends,
                       std::uint64_t too_long) {
  std::array<std::size_t, 3> most = kClassEntries;
  if (inline_only_) most.fill(kInlineTableWords / 3);
  for (std::size_t i = 0; i < ragged_.size(); ++i) ragged_[i].resize(kClassEntries[i]);
  const auto push = [&](Block item) {
    const std::size_t size_class = size_class_of(item.bytes);
    const std::size_t count = ragged_counts_[size_class] + 1;
    ragged_[size_class][count - 1] = item;
    ragged_counts_[size_class] = count;
    if (count == most[size_class]) [[unlikely]] {
      add_ragged_table(size_class, ends);
      flush();
    }
  };
  if (!inline_only_ && too_long > kItemBytes) blocks = add_alike(blocks, ends);
  for (Block block : blocks) {
    if (block.bytes >= too_long) {
      sink_->pass_on(block);
      continue;
    }
    while (block.bytes > kItemBytes) {
      // A long block is cut where its destination is aligned, so only its ends are ragged.
      const std::uint64_t bytes = kItemBytes - (ends.front().to + block.to) % 128;
      push({block.from, block.to, bytes});
      block = {block.from + bytes, block.to + bytes, block.bytes - bytes};
    }
    if (block.bytes > 0) push(block);
  }
}

void Fuser::add_list(std::span<const Block> blocks, std::span<const Ends> ends,
                     std::uint64_t too_long) {
  const std::size_t most = inline_only_ ? kInlineTableWords : kMaxTableBytes / 8;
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
  add_list(loose_, {&absolute, 1}, ~std::uint64_t{0});
  flush();
}

}  // namespace copyplan::cuda

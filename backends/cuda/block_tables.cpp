#include "cuda/block_tables.hpp"

#include <algorithm>

#include "cuda/kernels/runs.hpp"

namespace copyplan::cuda {
namespace {

constexpr std::uint64_t kPieceBytes = 4096;

struct SizeClass {
  std::uint64_t most_bytes;
  std::uint8_t lane_shift;
  std::uint64_t pieces;
  std::size_t entries;  // A table is launched at this length, and the GPU works on it meanwhile.
};
constexpr std::array kSizeClasses{SizeClass{256, 3, 1, 4096}, SizeClass{kPieceBytes, 5, 1, 4096},
                                  SizeClass{8 * kPieceBytes - kLineBytes, 5, 8, 1024}};

}  // namespace

bool BlockTables::add_uniform(std::span<const Block> blocks) {
  if (blocks.front().bytes >= too_long_) return false;
  const std::optional<Transfer> items = uniform_.index({}, {}, blocks);
  if (items) fuser_.add_distinct(*items, tensors_);
  return items.has_value();
}

void BlockTables::add_table(std::size_t size_class) {
  std::vector<Block>& table = ragged_[size_class];
  if (table.empty()) return;
  JobParts parts(Job::Kind::blocks, {}, kSizeClasses[size_class].pieces);
  parts.job.shift = kSizeClasses[size_class].lane_shift;
  parts.job.piece_bytes = kPieceBytes;
  parts.select(table.size(), tensors_);
  parts.from_list = std::as_bytes(std::span(table));
  fuser_.add_job(parts);
  table.clear();
}

inline void BlockTables::push(const Block& block) {
  const std::size_t size_class = std::size_t{block.bytes > kSizeClasses[0].most_bytes} +
                                 std::size_t{block.bytes > kSizeClasses[1].most_bytes};
  ragged_[size_class].push_back(block);
  if (ragged_[size_class].size() == std::min(kSizeClasses[size_class].entries, most_entries_)) {
    add_table(size_class);
  }
}

void BlockTables::add_ragged(std::span<const Block> blocks) {
  constexpr std::uint64_t kLongest = kSizeClasses.back().most_bytes;
  for (Block block : blocks) {
    if (block.bytes >= too_long_) {
      passed_over.push_back(block);
      continue;
    }
    while (block.bytes > kLongest) {
      // A long block is cut at lines of its destination, so that only its own ends are ragged.
      const std::uint64_t bytes = kLongest - (tensors_.front().to + block.to) % kLineBytes;
      push({block.from, block.to, bytes});
      block = {block.from + bytes, block.to + bytes, block.bytes - bytes};
    }
    if (block.bytes > 0) push(block);
  }
}

void BlockTables::add(std::span<const Block> blocks, std::span<const Ends> tensors,
                      std::uint64_t too_long) {
  constexpr std::size_t kBlocksAtOnce = 16384;  // The GPU starts on these while the next are read.
  tensors_ = tensors;
  too_long_ = too_long;
  most_entries_ = fuser_.most_list_bytes(tensors.size(), 1) / sizeof(Block);
  passed_over.clear();
  for (std::vector<Block>& table : ragged_) table.clear();
  while (!blocks.empty()) {
    const std::span<const Block> part = blocks.first(std::min(kBlocksAtOnce, blocks.size()));
    blocks = blocks.subspan(part.size());
    if (!add_uniform(part)) add_ragged(part);
  }
  for (std::size_t size_class = 0; size_class < kClasses; ++size_class) add_table(size_class);
}

}  // namespace copyplan::cuda

#include "block_lists.hpp"

#include <numeric>

#include "bounds.hpp"
#include "common/radix_sort.hpp"
#include "overlap.hpp"

namespace copyplan {

std::vector<Block> blocks_of(std::span<const BlockPair> pairs, std::uint64_t block_bytes) {
  std::vector<Block> blocks(pairs.size());
  for (Block* block = blocks.data(); const BlockPair& pair : pairs) {
    *block++ = {detail::saturated_product(pair.from, block_bytes),
                detail::saturated_product(pair.to, block_bytes), block_bytes};
  }
  return blocks;
}

namespace detail {
namespace {

// A shorter list is sorted in no time, and that may let some of its blocks merge.
constexpr std::size_t kLongList = 24;

struct Survey {
  CheckedList list;
  std::uint64_t longest;
  bool is_sound;  // No block is empty, and no sum overflows.
};

Survey survey(std::span<const Block> blocks) {
  Range from_span{~Index{0}, 0};
  Range to_span{~Index{0}, 0};
  std::uint64_t longest = 0;
  std::uint64_t alarms = 0;  // The top bit is set by a huge number or an empty block.
  for (const auto [from, to, bytes] : blocks) {
    alarms |= from | to | (bytes - 1);
    longest = std::max(longest, bytes);
    from_span = hull(from_span, {from, from + bytes});
    to_span = hull(to_span, {to, to + bytes});
  }
  return {{blocks, from_span, to_span}, longest, alarms < kByteLimit};
}

// Whether the destinations rise, and no two blocks could merge.
bool is_tidy(std::span<const Block> blocks) {
  const auto is_untidy = [](const Block& a, const Block& b) {
    const std::uint64_t end = a.to + a.bytes;
    return b.to < end || ((b.to - end) | (b.from - a.from - a.bytes)) == 0;
  };
  return std::ranges::adjacent_find(blocks, is_untidy) == blocks.end();
}

// Divides multiples of a number by one multiplication. Any other number gives a result that is
// larger than every true one.
class ExactDivision {
 public:
  explicit ExactDivision(std::uint64_t divisor) : shift_(std::countr_zero(divisor)) {
    const std::uint64_t odd = divisor >> shift_;
    // Newton's method: each round doubles the bits in which the product is one.
    for (inverse_ = odd; odd * inverse_ != 1;) inverse_ *= 2 - odd * inverse_;
  }
  std::uint64_t operator()(std::uint64_t number) const {
    return std::rotr(number * inverse_, shift_);
  }

 private:
  int shift_;
  std::uint64_t inverse_;
};

}  // namespace

std::span<Block> ListChecker::room_for(std::size_t count) {
  if (used_lists_ == lists_.size()) lists_.emplace_back();
  std::vector<Block>& list = lists_[used_lists_++];
  if (list.size() < count) list.resize(count);
  return std::span(list).first(count);
}

// Rows of a table and blocks of a pool begin at multiples of one pitch, which a sample shows. If no
// block is longer than that, they are apart unless two begin at the same place.
bool ListChecker::is_apart_on_a_grid(const CheckedList& list, std::uint64_t longest) {
  const Block* const blocks = list.blocks.data();
  const std::uint64_t origin = list.to.begin;
  std::uint64_t pitch = 0;
  for (std::size_t i = 0; i < kLongList && pitch != longest; ++i) {
    pitch = std::gcd(pitch, blocks[i * (list.blocks.size() / kLongList)].to - origin);
  }
  if (pitch < longest) return false;
  const ExactDivision divide(pitch);
  const std::uint64_t off_grid = list.to.size() / pitch + 1;
  std::uint64_t highest = 0;
  const auto cell_at = [&highest, blocks, origin, divide, off_grid](std::size_t i) {
    const std::uint64_t cell = std::min(divide(blocks[i].to - origin), off_grid);
    highest = std::max(highest, cell);
    return cell;
  };
  return !repeats_.any(list.blocks.size(), off_grid + 1, cell_at) && highest < off_grid;
}

CheckedList ListChecker::check(const Transfer& transfer) {
  const std::span<const Block> blocks = transfer.blocks;
  const auto [list, longest, is_sound] = survey(blocks);
  if (is_sound && is_tidy(blocks)) return list;
  const bool is_shuffled = !std::ranges::is_sorted(blocks, {}, &Block::to);
  if (is_sound && is_shuffled && blocks.size() >= kLongList && is_apart_on_a_grid(list, longest)) {
    return list;
  }
  const std::span<Block> copy = room_for(blocks.size());
  std::ranges::copy(blocks, copy.begin());
  return tidy(copy, transfer);
}

CheckedList ListChecker::tidy(std::span<Block> list, const Transfer& transfer) {
  radix_sort(list, spare_, &Block::to);
  std::size_t count = 0;
  for (const Block block : list) {
    if (block.bytes == 0) continue;
    check_inside(transfer.from, saturated_sum(block.from, block.bytes), "source");
    check_inside(transfer.to, saturated_sum(block.to, block.bytes), "destination");
    Block& last = list[count - (count > 0)];
    if (count > 0 && block.to < last.to + last.bytes) {
      refuse_overlap(transfer.to.memory, std::bit_cast<std::uintptr_t>(transfer.target(block.to)),
                     true);
    }
    if (count > 0 && block.to == last.to + last.bytes && block.from == last.from + last.bytes) {
      last.bytes += block.bytes;
    } else {
      list[count++] = block;
    }
  }
  return survey(list.first(count)).list;
}

}  // namespace detail
}  // namespace copyplan

#include "block_lists.hpp"

#include <numeric>

#include "bounds.hpp"
#include "common/radix_sort.hpp"
#include "host/processor.hpp"
#include "host/system.hpp"
#include "overlap.hpp"

namespace copyplan {

std::vector<Block> blocks_of(std::span<const BlockPair> pairs, std::uint64_t block_bytes) {
  std::vector<Block> blocks;
  blocks.reserve(pairs.size());
  const std::span room(reinterpret_cast<std::byte*>(blocks.data()), sizeof(Block) * pairs.size());
  // A large vector may be fresh from the system, and a fault for each page would take longest.
  if (room.size() >= 256 << 10 && detail::is_untouched(&room[room.size() / 2]))
    detail::populate(room);
  // A short stretch at a time is zeroed and then written, while it is in the nearest cache.
  for (constexpr std::size_t kStretch = 512; !pairs.empty();) {
    const std::span<const BlockPair> stretch = pairs.first(std::min(kStretch, pairs.size()));
    pairs = pairs.subspan(stretch.size());
    blocks.resize(blocks.size() + stretch.size());
    for (Block* block = &blocks[blocks.size() - stretch.size()]; const BlockPair& pair : stretch) {
      *block++ = {detail::saturated_product(pair.from, block_bytes),
                  detail::saturated_product(pair.to, block_bytes), block_bytes};
    }
  }
  return blocks;
}

namespace detail {
namespace {

// A shorter list is sorted in no time, and that may let some of its blocks merge.
constexpr std::size_t kLongList = 24;

// The least and the greatest of each field of some blocks. A huge number counts as negative.
std::pair<Block, Block> extremes_of(std::span<const Block> blocks) {
  // A block is three lanes of a vector. The fourth has the next block's first field, and is
  // ignored.
  using Lanes = std::int64_t __attribute__((vector_size(32)));
  const auto [from, to, bytes] = blocks.back();
  const Lanes last{static_cast<std::int64_t>(from), static_cast<std::int64_t>(to),
                   static_cast<std::int64_t>(bytes)};
  constexpr std::size_t kChains = 3;  // So that a comparison need not wait for the one before.
  // NOLINTBEGIN(modernize-avoid-c-arrays): `std::array` would drop the attribute.
  Lanes low[kChains]{last, last, last};
  Lanes high[kChains]{last, last, last};
  const auto take = [&](std::size_t chain, const void* block) {
    Lanes lanes;
    std::memcpy(&lanes, block, sizeof(lanes));
    low[chain] = lanes < low[chain] ? lanes : low[chain];
    high[chain] = lanes > high[chain] ? lanes : high[chain];
  };
  // NOLINTEND(modernize-avoid-c-arrays)
  std::size_t i = 0;
  for (; i + kChains < blocks.size(); i += kChains) {
    for (std::size_t chain = 0; chain < kChains; ++chain) take(chain, &blocks[i + chain]);
  }
  for (; i + 1 < blocks.size(); ++i) take(0, &blocks[i]);
  for (std::size_t chain = 1; chain < kChains; ++chain) {
    take(0, &low[chain]);
    take(0, &high[chain]);
  }
  const auto block_of = [](const Lanes& lanes) {
    return Block{static_cast<Index>(lanes[0]), static_cast<Index>(lanes[1]),
                 static_cast<Index>(lanes[2])};
  };
  return {block_of(low[0]), block_of(high[0])};
}

// What one pass over a list finds out.
struct Survey {
  // Blocks of one size begin and end in the same order, so their extremes tell all.
  [[gnu::noinline]] void add(std::span<const Block> blocks) {
    if (blocks.empty()) return;
    if (blocks.front().bytes == blocks.back().bytes) {
      const auto [least, greatest] = vectorised([blocks] { return extremes_of(blocks); });
      if (least.bytes == greatest.bytes) {
        add(least);
        return add(greatest);
      }
    }
    Survey survey = *this;  // A copy stays in registers.
    for (const Block& block : blocks) survey.add(block);
    *this = survey;
  }
  void add(const Block& block) {
    alarms |= block.from | block.to | (block.bytes - 1);
    longest = std::max(longest, block.bytes);
    from = hull(from, {block.from, block.from + block.bytes});
    to = hull(to, {block.to, block.to + block.bytes});
  }
  // No block is empty, and no sum has overflowed.
  [[nodiscard]] bool is_sound() const { return alarms < kByteLimit; }

  Range from{~Index{0}, 0};
  Range to{~Index{0}, 0};
  std::uint64_t longest = 0;
  std::uint64_t alarms = 0;
};

Survey survey_of(std::span<const Block> blocks) {
  Survey survey;
  survey.add(blocks);
  return survey;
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
std::optional<CheckedList> ListChecker::check_on_grid(const Transfer& transfer) {
  const std::span<const Block> blocks = transfer.blocks;
  const Block first = blocks.front();
  std::uint64_t pitch = 0;
  for (std::size_t i = 1; i < kLongList && pitch != first.bytes; ++i) {
    const std::uint64_t other = blocks[i * (blocks.size() / kLongList)].to;
    pitch = std::gcd(pitch, std::max(other, first.to) - std::min(other, first.to));
  }
  if (pitch == 0 || pitch < first.bytes || transfer.to.bytes >= kByteLimit) return std::nullopt;
  const ExactDivision divide(pitch);
  const std::uint64_t origin = first.to % pitch;
  const std::uint64_t off_grid = transfer.to.bytes / pitch + 1;
  Survey survey;
  // Each stretch is surveyed while it is in the nearest cache.
  const auto cell_at = [&survey, blocks, divide, origin, off_grid](std::size_t i) {
    constexpr std::size_t kStretch = 256;
    if (i % kStretch == 0) [[unlikely]] {
      survey.add(blocks.subspan(i, std::min(kStretch, blocks.size() - i)));
    }
    const std::uint64_t cell = divide(blocks[i].to - origin);
    if (cell < off_grid) [[likely]] {
      return cell;
    }
    survey.alarms = ~Index{0};
    return off_grid;
  };
  const bool any_repeats = repeats_.any(blocks.size(), off_grid + 1, cell_at);
  if (any_repeats || !survey.is_sound() || survey.longest > pitch) return std::nullopt;
  return CheckedList{blocks, survey.from, survey.to};
}

// Sorts only the destinations, each with its length in its low bits: a third of the list's bytes.
std::optional<CheckedList> ListChecker::check_by_keys(std::span<const Block> blocks) {
  const Survey survey = survey_of(blocks);
  const int length_bits = static_cast<int>(std::bit_width(survey.longest));
  if (!survey.is_sound() || std::countl_zero(survey.to.end) < length_bits) return std::nullopt;
  keys_.resize(blocks.size());
  std::ranges::transform(blocks, keys_.begin(), [length_bits](const Block& block) {
    return block.to << length_bits | block.bytes;
  });
  const auto begin_of = [length_bits](std::uint64_t key) { return key >> length_bits; };
  radix_sort(std::span(keys_), spare_keys_, begin_of);
  const auto overlap = [&](std::uint64_t a, std::uint64_t b) {
    return begin_of(b) - begin_of(a) < a - (begin_of(a) << length_bits);
  };
  if (std::ranges::adjacent_find(keys_, overlap) != keys_.end()) return std::nullopt;
  return CheckedList{blocks, survey.from, survey.to};
}

// A list that fails a quick check is sorted whole, which also finds the fault to report.
CheckedList ListChecker::check(const Transfer& transfer) {
  const std::span<const Block> blocks = transfer.blocks;
  if (is_tidy(blocks)) {
    const Survey survey = survey_of(blocks);
    if (survey.is_sound()) return {blocks, survey.from, survey.to};
  } else if (blocks.size() >= kLongList && !std::ranges::is_sorted(blocks, {}, &Block::to)) {
    if (const std::optional<CheckedList> list = check_on_grid(transfer)) return *list;
    if (const std::optional<CheckedList> list = check_by_keys(blocks)) return *list;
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
  const Survey survey = survey_of(list.first(count));
  return {list.first(count), survey.from, survey.to};
}

}  // namespace detail
}  // namespace copyplan

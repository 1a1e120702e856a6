#pragma once

#include <deque>
#include <vector>

#include "copyplan/backends/transfer.hpp"
#include "copyplan/testing/random.hpp"

namespace copyplan::testing {

/// Random transfers of every form, size and alignment, whose destinations do not overlap.
class Mixture {
 public:
  /// Adds some between two storages of equal size, which no others use.
  void add(Random& random, const Storage& from, const Storage& to) {
    const std::uint64_t parts = random.pick<std::uint64_t>({1, 2, 7, 60});
    const std::uint64_t room = to.bytes / parts / 16 * 16;
    for (std::uint64_t part = 0; part < parts && room >= 64; ++part) {
      grain_ = random.pick<std::uint64_t>({1, 1, 4, 8, 16, 16});
      const Block area{random.below(parts) * room, part * room, room};
      switch (random.below(4)) {
        case 0: transfers.emplace_back(from, to, block_in(random, area, size(random, room))); break;
        case 1: add_strided(random, from, to, area); break;
        default: add_list(random, from, to, area);
      }
    }
  }

  std::vector<Transfer> transfers;

 private:
  // About evenly spread over the powers of two.
  std::uint64_t size(Random& random, std::uint64_t most) const {
    const std::uint64_t top = std::min(most / grain_, std::uint64_t{1} << random.below(23));
    return random.between(top / 2 + (top < 2), top) * grain_;
  }

  Block block_in(Random& random, const Block& area, std::uint64_t bytes) const {
    const auto shift = [&] { return random.below((area.bytes - bytes) / grain_ + 1) * grain_; };
    return {area.from + shift(), area.to + shift(), bytes};
  }

  void add_strided(Random& random, const Storage& from, const Storage& to, const Block& area) {
    Pitched shape{{size(random, area.bytes / 4)}, {}, {}};
    const auto padded = [&](std::uint64_t bytes) {
      return bytes + random.below(std::min<std::uint64_t>(bytes / grain_, 3) + 1) * grain_;
    };
    shape.from.row = padded(shape.extent.width);
    shape.to.row = padded(shape.extent.width);
    const std::uint64_t row = std::max(shape.from.row, shape.to.row);
    const std::uint64_t most_rows = std::min<std::uint64_t>(area.bytes / row, 3000);
    shape.extent.planes =
        random.percent(50) ? 1 : random.between(1, std::min<std::uint64_t>(most_rows / 2, 9));
    shape.extent.rows = random.between(1, most_rows / shape.extent.planes - 1);
    shape.from.plane =
        shape.extent.rows * shape.from.row + random.pick({0UL, grain_, shape.from.row});
    shape.to.plane = shape.extent.rows * shape.to.row + random.pick({0UL, grain_, shape.to.row});
    transfers.emplace_back(from, to, area.from, area.to,
                           Strided(shape.extent, shape.from, shape.to));
  }

  void add_list(Random& random, const Storage& from, const Storage& to, const Block& area) {
    const std::uint64_t slot = size(random, area.bytes / 2);
    const std::uint64_t slots = area.bytes / slot;
    const std::uint64_t count = std::min(slots, random.pick<std::uint64_t>({2, 9, 300, 2000}));
    const bool is_uniform = random.percent(50);
    std::vector<Block>& list = lists_.emplace_back();
    for (std::uint64_t i = 0; i < count; ++i) {
      const std::uint64_t source = random.percent(50) ? i : random.below(slots);
      const std::uint64_t bytes = is_uniform ? slot : random.percent(5) ? 0 : size(random, slot);
      list.push_back(
          block_in(random, {area.from + source * slot, area.to + i * slot, slot}, bytes));
    }
    if (random.percent(50)) random.shuffle(list);
    transfers.emplace_back(from, to, list);
  }

  std::uint64_t grain_ = 1;
  std::deque<std::vector<Block>> lists_;
};

}  // namespace copyplan::testing

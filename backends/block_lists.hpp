#pragma once

#include <vector>

#include "copyplan/backends/transfer.hpp"
#include "repeats.hpp"

namespace copyplan::detail {

/// Blocks whose destinations do not overlap, with the offsets that they touch.
struct CheckedList {
  std::span<const Block> blocks;
  Range from;
  Range to;
};

/// Checks that a list writes no byte twice. Results borrow from this object until it is cleared.
/// The transfers only supply the storages, for messages.
class ListChecker {
 public:
  void clear() { used_lists_ = 0; }
  /// Returns the transfer's own list if it is tidy, or long and shuffled, and else a tidy copy.
  CheckedList check(const Transfer& transfer);
  /// Sorts by destination, drops empty blocks and merges neighbours, in place.
  CheckedList tidy(std::span<Block> list, const Transfer& transfer);
  std::span<Block> room_for(std::size_t count);

 private:
  std::optional<CheckedList> check_on_grid(const Transfer& transfer);
  std::optional<CheckedList> check_by_keys(std::span<const Block> blocks);

  std::vector<std::vector<Block>> lists_;
  std::size_t used_lists_ = 0;
  std::vector<Block> spare_;
  std::vector<std::uint64_t> keys_;
  std::vector<std::uint64_t> spare_keys_;
  Repeats repeats_;
};

}  // namespace copyplan::detail

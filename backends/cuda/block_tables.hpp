#pragma once

#include <array>
#include <vector>

#include "cuda/fuser.hpp"
#include "cuda/uniform_list.hpp"

namespace copyplan::cuda {

/// Turns lists of blocks into jobs. Blocks of one size become indexed items; others go in a table
/// for each class of sizes.
class BlockTables {
 public:
  explicit BlockTables(Fuser& fuser) : fuser_(fuser) {}

  /// One list between each of several pairs of addresses. Blocks of `too_long` bytes or more are
  /// left in `passed_over`.
  void add(std::span<const Block> blocks, std::span<const Ends> tensors, std::uint64_t too_long);

  std::vector<Block> passed_over;

 private:
  static constexpr std::size_t kClasses = 3;

  bool add_uniform(std::span<const Block> blocks);
  void add_ragged(std::span<const Block> blocks);
  void push(const Block& block);
  void add_table(std::size_t size_class);

  Fuser& fuser_;
  std::span<const Ends> tensors_;
  std::uint64_t too_long_ = 0;
  std::size_t most_entries_ = 0;
  UniformList uniform_;
  std::array<std::vector<Block>, kClasses> ragged_;
};

}  // namespace copyplan::cuda

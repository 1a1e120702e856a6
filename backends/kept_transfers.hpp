#pragma once

#include <map>
#include <vector>

#include "copyplan/backends/transfer.hpp"

namespace copyplan::detail {

/// Transfers with their own copies of the lists, which stay shared where they were.
class KeptTransfers {
 public:
  explicit KeptTransfers(std::span<const Transfer> transfers)
      : transfers_(transfers.begin(), transfers.end()) {
    for (Transfer& transfer : transfers_) {
      const std::span<const Block> list = transfer.blocks;
      transfer.blocks =
          lists_.try_emplace({list.data(), list.size()}, list.begin(), list.end()).first->second;
    }
  }
  KeptTransfers(const KeptTransfers&) = delete;
  KeptTransfers& operator=(const KeptTransfers&) = delete;

  [[nodiscard]] std::span<const Transfer> get() const { return transfers_; }

 private:
  std::vector<Transfer> transfers_;
  std::map<std::pair<const Block*, std::size_t>, std::vector<Block>> lists_;
};

}  // namespace copyplan::detail

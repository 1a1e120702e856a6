#pragma once

#include <map>
#include <vector>

#include "copyplan/backends/transfer.hpp"

namespace copyplan::detail {

/// Transfers with their own copies of the lists on the host, which stay shared where they were.
class KeptTransfers {
 public:
  explicit KeptTransfers(std::span<const Transfer> transfers)
      : transfers_(transfers.begin(), transfers.end()) {
    for (Transfer& transfer : transfers_) {
      const std::span<const Block> blocks = transfer.blocks;
      transfer.blocks = {static_cast<const Block*>(keep(blocks.data(), blocks.size_bytes())),
                         blocks.size()};
      if (!transfer.indexing) continue;
      for (Indices* list : {&transfer.indexing->from.indices, &transfer.indexing->to.indices}) {
        if (!list->is_on_gpu()) list->data = keep(list->data, list->bytes());
      }
    }
  }
  KeptTransfers(const KeptTransfers&) = delete;
  KeptTransfers& operator=(const KeptTransfers&) = delete;

  [[nodiscard]] std::span<const Transfer> get() const { return transfers_; }

 private:
  const void* keep(const void* data, std::size_t bytes) {
    if (bytes == 0) return nullptr;
    const auto* const first = static_cast<const std::byte*>(data);
    return lists_.try_emplace({data, bytes}, first, first + bytes).first->second.data();
  }

  std::vector<Transfer> transfers_;
  std::map<std::pair<const void*, std::size_t>, std::vector<std::byte>> lists_;
};

}  // namespace copyplan::detail

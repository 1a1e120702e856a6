#pragma once

#include <vector>

#include "copyplan/backends/transfer.hpp"

namespace copyplan::detail {

/// A fill as a transfer from some repeats of its pattern in the host's memory.
class FillSource {
 public:
  explicit FillSource(const Fill& fill) {
    constexpr std::uint64_t kMostRepeats = 4096;
    const std::uint64_t size = std::min(fill.shape.width(), kMostRepeats * fill.pattern.size());
    while (repeats_.size() < size) {
      repeats_.insert(repeats_.end(), fill.pattern.begin(), fill.pattern.end());
    }
    const Transfer rows({}, fill.to, 0, fill.offset, fill.shape);
    rows.for_each_block([&](const Block& row) {
      for (std::uint64_t done = 0; done < row.bytes; done += size) {
        blocks_.push_back({0, row.to + done, std::min(size, row.bytes - done)});
      }
    });
    const Memory memory = fill.to.memory.is_gpu ? host() : fill.to.memory;
    transfer = {{memory, repeats_.data(), size}, fill.to, blocks_};
  }
  FillSource(const FillSource&) = delete;
  FillSource& operator=(const FillSource&) = delete;

  Transfer transfer;

 private:
  std::vector<std::byte> repeats_;
  std::vector<Block> blocks_;
};

}  // namespace copyplan::detail

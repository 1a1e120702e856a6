#pragma once

#include <algorithm>
#include <vector>

#include "copyplan/backends/transfer.hpp"

namespace copyplan::detail {

/// A fill as transfers that repeat a stretch of its patterns, which lies in the host's memory.
class FillSource {
 public:
  explicit FillSource(const Fill& fill) {
    constexpr std::uint64_t kAboutBytes = 16 << 10;
    const std::uint64_t width = fill.shape.width();
    const std::uint64_t size = std::min(width, kAboutBytes - kAboutBytes % fill.pattern.size());
    while (patterns_.size() < size) {
      patterns_.insert(patterns_.end(), fill.pattern.begin(), fill.pattern.end());
    }
    const Source source{fill.to.memory.is_gpu ? host() : fill.to.memory, patterns_.data(), size};
    const auto add = [&](std::uint64_t skip, std::uint64_t bytes, std::uint64_t times) {
      Strided shape(bytes);
      for (const Axis& axis : fill.shape.axes()) shape.repeat({axis.count, 0, axis.to});
      Transfer& transfer = transfers.emplace_back(source, fill.to, 0, fill.offset + skip, shape);
      if (times == 1) return;
      // The stretches of a run are items, since the shape may have no axis to spare.
      transfer.indexing.emplace(Table{times, 0}, Table{times, static_cast<Stride>(bytes)});
      transfer.indexing->count = times;
    };
    add(0, size, width / size);
    if (width % size > 0) add(width - width % size, width % size, 1);
  }
  FillSource(const FillSource&) = delete;
  FillSource& operator=(const FillSource&) = delete;

  std::vector<Transfer> transfers;

 private:
  std::vector<std::byte> patterns_;
};

}  // namespace copyplan::detail

#pragma once

#include <bit>
#include <optional>
#include <vector>

#include "copyplan/backends/transfer.hpp"
#include "host/processor.hpp"

namespace copyplan::cuda {

/// Blocks of one size as indexed items, whose lists take a third of the bytes.
class UniformList {
 public:
  /// The result borrows from this object until the next call. There is none unless the blocks are
  /// of one size, and their offsets fit in 32 bits once their common low zeros are dropped.
  std::optional<Transfer> index(const Source& from, const Storage& to,
                                std::span<const Block> blocks) {
    constexpr std::uint64_t kLongestStride = 128;  // It tells of as much alignment as is of use.
    const std::uint64_t width = blocks.front().bytes;
    if (width == 0 || width != blocks.back().bytes) return std::nullopt;
    if (sources_.size() < blocks.size()) {
      sources_.resize(blocks.size());
      targets_.resize(blocks.size());
    }
    // The shift is guessed from the first block, so that nearly every list takes one pass.
    int shift = std::countr_zero(blocks.front().from | blocks.front().to | width | kLongestStride);
    const Bits bits = convert(blocks, shift);
    if (bits.other_widths != 0) return std::nullopt;
    if (std::countr_zero(bits.offsets) < shift) {
      shift = std::countr_zero(bits.offsets);
      convert(blocks, shift);
    }
    if (bits.offsets >> shift >> 32 != 0) return std::nullopt;
    const auto table_of = [&](const std::vector<std::uint32_t>& list) {
      return Table{Index{1} << 32, Stride{1} << shift, std::span(list).first(blocks.size())};
    };
    return Transfer(from, to, 0, 0, Strided(width), table_of(sources_), table_of(targets_));
  }

 private:
  struct Bits {
    std::uint64_t offsets = 0;
    std::uint64_t other_widths = 0;
  };

  Bits convert(std::span<const Block> blocks, int shift) {
    return detail::vectorised([=, sources = sources_.data(), targets = targets_.data()] {
      const std::uint64_t width = blocks.front().bytes;
      Bits bits;
      for (std::size_t i = 0; i < blocks.size(); ++i) {
        bits.offsets |= blocks[i].from | blocks[i].to;
        bits.other_widths |= blocks[i].bytes ^ width;
        sources[i] = static_cast<std::uint32_t>(blocks[i].from >> shift);
        targets[i] = static_cast<std::uint32_t>(blocks[i].to >> shift);
      }
      return bits;
    });
  }

  std::vector<std::uint32_t> sources_;
  std::vector<std::uint32_t> targets_;
};

}  // namespace copyplan::cuda

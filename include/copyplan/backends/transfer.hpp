#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "copyplan/backends/indices.hpp"
#include "copyplan/planner/strided.hpp"
#include "copyplan/planner/topology.hpp"

namespace copyplan {

/// Bytes in one memory: an allocation, or a part of one. It owns nothing.
struct Storage {
  Memory memory{};
  void* data = nullptr;
  std::uint64_t bytes = 0;

  bool operator==(const Storage&) const = default;
};

/// A `Storage` that is only read.
struct Source {
  Source() = default;
  Source(Memory in, const void* first, std::uint64_t size) : memory(in), data(first), bytes(size) {}
  Source(const Storage& storage) : Source(storage.memory, storage.data, storage.bytes) {}

  Memory memory{};
  const void* data = nullptr;
  std::uint64_t bytes = 0;

  bool operator==(const Source&) const = default;
};

/// Contiguous bytes, by their offsets in a source and a destination.
struct Block {
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  std::uint64_t bytes = 0;

  bool operator==(const Block&) const = default;
};

/// Block `from` of one pool of equal blocks goes to block `to` of another.
struct BlockPair {
  std::uint64_t from = 0;
  std::uint64_t to = 0;
};
std::vector<Block> blocks_of(std::span<const BlockPair> pairs, std::uint64_t block_bytes);

/// Bytes to move from one storage to another: one block, one strided copy, items that indices
/// select, or a list of blocks.
struct Transfer {
  Transfer() = default;
  /// All of the source, to the start of the destination.
  Transfer(Source source, Storage target) : Transfer(source, target, Block{0, 0, source.bytes}) {}
  Transfer(Source source, Storage target, Block block)
      : Transfer(source, target, block.from, block.to, Strided(block.bytes)) {}
  /// The offsets are those of the first run, from which a negative stride leads backwards.
  Transfer(Source source, Storage target, std::uint64_t source_offset, std::uint64_t target_offset,
           const Strided& strides)
      : from(source),
        to(target),
        from_offset(source_offset),
        to_offset(target_offset),
        shape(strides) {}
  /// Each item has the shape `item`. The offsets are those of the first run of item 0.
  Transfer(Source source, Storage target, std::uint64_t source_offset, std::uint64_t target_offset,
           const Strided& item, const Table& source_table, const Table& target_table)
      : Transfer(source, target, source_offset, target_offset, item) {
    indexing.emplace(source_table, target_table);
    if (!source_table.indices.exists() && !target_table.indices.exists()) {
      throw Error(ErrorCode::invalid_argument, "an indexed transfer needs a list for one side");
    }
  }
  /// Between two storages that are tables of dense rows: `Transfer::rows(table, packed, 512, list,
  /// {})` gathers.
  static Transfer rows(Source source, Storage target, std::uint64_t row_bytes,
                       const Indices& source_rows, const Indices& target_rows) {
    if (row_bytes == 0) throw Error(ErrorCode::invalid_argument, "a row has at least one byte");
    const auto stride = static_cast<Stride>(row_bytes);
    return {source,
            target,
            0,
            0,
            Strided(row_bytes),
            {source.bytes / row_bytes, stride, source_rows},
            {target.bytes / row_bytes, stride, target_rows}};
  }
  /// The list is borrowed until `submit` returns. Transfers that share one list, as the layers of a
  /// paged cache do, also share the work of preparing it.
  Transfer(Source source, Storage target, std::span<const Block> list)
      : from(source), to(target), blocks(list) {}

  [[nodiscard]] bool is_list() const { return !blocks.empty(); }
  /// How often the shape is copied.
  [[nodiscard]] std::uint64_t items() const { return indexing ? indexing->count : 1; }
  [[nodiscard]] std::uint64_t bytes() const {
    std::uint64_t sum = items() * shape.bytes();
    for (const Block& block : blocks) sum += block.bytes;
    return sum;
  }

  /// Calls `see(block)` for each contiguous run, item after item. Any indices are on the host.
  template <class See>
  void for_each_block(See see) const {
    for (const Block& block : blocks) see(block);
    const auto see_run = [&](std::uint64_t source, std::uint64_t target) {
      see(Block{source, target, shape.width()});
    };
    if (!indexing) return shape.for_each_run(from_offset, to_offset, see_run);
    for (std::uint64_t position = 0; position < indexing->count; ++position) {
      shape.for_each_run(from_offset + indexing->from.offset_at(position),
                         to_offset + indexing->to.offset_at(position), see_run);
    }
  }
  [[nodiscard]] const std::byte* source(std::uint64_t offset) const {
    return static_cast<const std::byte*>(from.data) + offset;
  }
  [[nodiscard]] std::byte* target(std::uint64_t offset) const {
    return static_cast<std::byte*>(to.data) + offset;
  }

  Source from;
  Storage to;
  std::uint64_t from_offset = 0;  ///< These four describe a transfer that is not a list.
  std::uint64_t to_offset = 0;
  Strided shape{};
  std::optional<Indexing> indexing{};
  std::span<const Block> blocks;
};

/// A pattern of bytes, repeated along each run of a strided region.
struct Fill {
  static constexpr std::size_t kMaxPattern = 1024;

  Fill() = default;
  Fill(Storage target, std::uint64_t first, const Strided& region, std::span<const std::byte> bytes)
      : to(target), offset(first), shape(region), pattern(bytes) {}
  Fill(Storage target, std::uint64_t first, Extent extent, Pitch pitch,
       std::span<const std::byte> bytes)
      : Fill(target, first, {extent, pitch, pitch}, bytes) {}

  Storage to;
  std::uint64_t offset = 0;
  Strided shape{};  ///< Its width is a whole number of patterns. Its source strides are ignored.
  std::span<const std::byte> pattern;  ///< Borrowed until `fill` returns.
};

}  // namespace copyplan

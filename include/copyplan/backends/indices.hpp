#pragma once

#include <concepts>
#include <cstdint>
#include <ranges>
#include <span>

#include "copyplan/planner/strided.hpp"
#include "copyplan/planner/topology.hpp"

namespace copyplan {

template <class Integer>
concept IndexType = std::integral<Integer> && (sizeof(Integer) == 4 || sizeof(Integer) == 8);

/// A list of 32- or 64-bit indices. It owns nothing. A list in a host's memory is read before
/// `submit` or `prepare` returns; one in a GPU's memory is read each time that the transfer runs.
struct Indices {
  enum class Type : std::uint8_t { none, int32, uint32, int64, uint64 };

  /// No list. It stands for 0, 1, 2 and so on.
  Indices() = default;
  Indices(Memory in, const void* first, Index size, Type of)
      : memory(in), data(first), count(size), type(of) {}
  template <IndexType Integer>
  Indices(Memory in, const Integer* first, Index size)
      : Indices(in, first, size, type_of<Integer>()) {}
  /// A vector, array or span in the host's memory.
  template <std::ranges::contiguous_range List>
    requires IndexType<std::ranges::range_value_t<List>>
  Indices(const List& list) : Indices(host(), std::ranges::data(list), std::ranges::size(list)) {}

  [[nodiscard]] bool exists() const { return type != Type::none; }
  [[nodiscard]] bool is_on_gpu() const { return exists() && memory.is_gpu; }
  [[nodiscard]] bool is_signed() const { return type == Type::int32 || type == Type::int64; }
  [[nodiscard]] Index index_bytes() const { return type >= Type::int64 ? 8 : exists() ? 4 : 0; }
  [[nodiscard]] Index bytes() const { return count * index_bytes(); }
  bool operator==(const Indices&) const = default;

  Memory memory{};
  const void* data = nullptr;
  Index count = 0;
  Type type = Type::none;

 private:
  template <class Integer>
  static constexpr Type type_of() {
    if (std::signed_integral<Integer>) return sizeof(Integer) == 4 ? Type::int32 : Type::int64;
    return sizeof(Integer) == 4 ? Type::uint32 : Type::uint64;
  }
};

/// One side of an indexed transfer: `items` items that lie `stride` bytes apart, and which of them
/// take part.
struct Table {
  Index items = 0;
  Stride stride = 0;
  Indices indices{};
  bool wraps = false;  ///< Whether -1 is the last item, as in NumPy. If not, it is out of range.

  /// The item at a position in the list, which the CPU must be able to read. An index that is out
  /// of range gives `items` or more.
  [[nodiscard]] Index at(Index position) const {
    switch (indices.type) {
      case Indices::Type::int32: return signed_item(read<std::int32_t>(position));
      case Indices::Type::uint32: return read<std::uint32_t>(position);
      case Indices::Type::int64: return signed_item(read<std::int64_t>(position));
      case Indices::Type::uint64: return read<std::uint64_t>(position);
      default: return position;
    }
  }
  /// Bytes from item 0 to that item. Added to an offset, it wraps around if the stride is negative.
  [[nodiscard]] Index offset_at(Index position) const {
    return at(position) * static_cast<Index>(stride);
  }
  bool operator==(const Table&) const = default;

 private:
  template <class Integer>
  [[nodiscard]] Integer read(Index position) const {
    return static_cast<const Integer*>(indices.data)[position];
  }
  [[nodiscard]] Index signed_item(std::int64_t index) const {
    return static_cast<Index>(index) + (wraps && index < 0 ? items : 0);
  }
};

/// A gather, a scatter or both: for each position in the lists, the source's item goes to the
/// destination's. Where a destination repeats, the last position wins, whole.
struct Indexing {
  Indexing() = default;
  /// At least one table has a list. If both have, the lists are equally long.
  Indexing(const Table& source, const Table& target)
      : count(source.indices.exists() ? source.indices.count : target.indices.count),
        from(source),
        to(target) {}

  [[nodiscard]] bool has_gpu_list() const {
    return from.indices.is_on_gpu() || to.indices.is_on_gpu();
  }
  bool operator==(const Indexing&) const = default;

  Index count = 0;  ///< The items that move.
  Table from;
  Table to;
};

}  // namespace copyplan

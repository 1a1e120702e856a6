#pragma once

#include <numeric>
#include <vector>

#include "copyplan/backends/transfer.hpp"
#include "copyplan/testing/random.hpp"

namespace copyplan::testing {

/// A random copy between two views of tensors: cropped, stepped, flipped, permuted or broadcast.
struct Views {
  /// Each side spans at most `room` bytes from offset 0, of which there are at least 64.
  Views(Random& random, std::uint64_t room) {
    const auto element = random.pick<Index>({1, 1, 2, 2, 3, 4, 4, 8, 12, 16, 40});
    std::vector<Index> counts(random.pick<std::size_t>({1, 2, 2, 3, 3, 4, 5, 8}), 1);
    // Growing one axis at a time makes the views as large as will fit.
    for (Index bytes = element; bytes * 2 <= room;) {
      Index& count = counts[random.below(counts.size())];
      const Index grown = count * random.pick<Index>({2, 2, 3, 4}) + random.percent(15);
      bytes = bytes / count * grown;
      count = grown;
    }
    while (!lay_out(random, element, counts, room)) *std::ranges::max_element(counts) /= 2;
  }

  [[nodiscard]] Transfer between(const Source& from, const Storage& to) const {
    return {from, to, source.offset, target.offset, shape};
  }

  struct View {
    std::vector<Stride> strides;
    Index offset = 0;  ///< Of its first element.
    Index bytes = 0;   ///< Of the tensor that it is a view of.
  };
  View source;
  View target;
  Strided shape;

 private:
  static View view_of(Random& random, Index element, std::span<const Index> counts) {
    const bool is_plain = random.percent(50);
    std::vector<std::size_t> order(counts.size());
    std::iota(order.begin(), order.end(), 0);
    if (random.percent(60)) random.shuffle(order);
    View view{std::vector<Stride>(counts.size()), 0, element};
    for (const std::size_t axis : order) {
      const Index step = view.bytes * (!is_plain && random.percent(20) ? random.between(2, 4) : 1);
      const bool is_flipped = !is_plain && random.percent(20);
      view.strides[axis] = static_cast<Stride>(is_flipped ? 0 - step : step);
      if (is_flipped) view.offset += (counts[axis] - 1) * step;
      view.bytes = step * (counts[axis] + (!is_plain && random.percent(30)));
    }
    const Index lead = is_plain ? 0 : random.pick<Index>({0, 1, element});
    view.offset += lead;
    view.bytes += lead;
    return view;
  }

  bool lay_out(Random& random, Index element, std::vector<Index>& counts, Index room) {
    for (Index& count : counts) count = std::max<Index>(count, 1);
    source = view_of(random, element, counts);
    target = view_of(random, element, counts);
    shape = Strided(element);
    for (std::size_t i = 0; i < counts.size(); ++i) {
      shape.repeat({counts[i], random.percent(5) ? 0 : source.strides[i], target.strides[i]});
    }
    return std::max(source.bytes, target.bytes) <= room;
  }
};

/// Random indices below `items`, as the bytes of a list of a random type. Some may repeat.
struct RandomIndices {
  RandomIndices(Random& random, Index count, Index items)
      : type(static_cast<Indices::Type>(random.between(1, 4))), words(count) {
    const Indices shape = on(host(), nullptr);
    wraps = shape.is_signed() && random.percent(30);
    const Index distinct = random.percent(50) ? items : random.between(1, items);
    auto* place = reinterpret_cast<std::byte*>(words.data());
    for (Index i = 0; i < count; ++i, place += shape.index_bytes()) {
      const Index index = random.below(distinct) - (wraps && random.percent(50) ? items : 0);
      const auto low = static_cast<std::uint32_t>(index);
      std::memcpy(place, shape.index_bytes() == 4 ? static_cast<const void*>(&low) : &index,
                  shape.index_bytes());
    }
  }

  /// The list, once its bytes are at an address.
  [[nodiscard]] Indices on(Memory memory, const void* data) const {
    return {memory, data, words.size(), type};
  }

  Indices::Type type;
  bool wraps = false;
  std::vector<Index> words;
};

}  // namespace copyplan::testing

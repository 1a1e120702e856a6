#include "host/narrow.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "host/processor.hpp"
#include "pieces.hpp"

namespace copyplan::detail {
namespace {

// Two axes of a copy, with the runs that they repeat.
struct Plane {
  Index width;
  Axis inner;
  Axis outer;
};
using Loop = void (*)(const std::byte* from, std::byte* to, Plane plane);

constexpr Stride signed_count(const Axis& axis) { return static_cast<Stride>(axis.count); }

// Any strides. A run of `Least` to twice `Least` bytes takes two moves that may overlap.
template <std::size_t Least, bool IsExact>
void copy_each(const std::byte* from, std::byte* to, Plane plane) {
  const auto [width, inner, outer] = plane;
  for (Stride j = 0; j < signed_count(outer); ++j) {
    for (Stride i = 0; i < signed_count(inner); ++i) {
      const std::byte* const source = from + j * outer.from + i * inner.from;
      std::byte* const target = to + j * outer.to + i * inner.to;
      std::memcpy(target, source, Least);
      if (!IsExact) std::memcpy(target + width - Least, source + width - Least, Least);
    }
  }
}

// Every `Step`th element, to a dense row. With the step known, the compiler shuffles vectors.
template <Stride Bytes, Stride Step>
void copy_stepped(const std::byte* from, std::byte* to, Plane plane) {
  vectorised([=] {
    const Stride count = signed_count(plane.inner);
    for (Stride j = 0; j < signed_count(plane.outer); ++j) {
      const std::byte* __restrict const source = from + j * plane.outer.from;
      std::byte* __restrict const target = to + j * plane.outer.to;
      for (Stride i = 0; i < count; ++i) {
        std::memcpy(target + i * Bytes, source + i * Step * Bytes, Bytes);
      }
    }
  });
}

// A few dense rows, to the channels of one. The inner axis counts the channels.
template <Stride Bytes, Stride Channels>
void copy_interleaved(const std::byte* from, std::byte* to, Plane plane) {
  vectorised([=] {
    const std::byte* __restrict const source = from;
    std::byte* __restrict const target = to;
    const Stride row = plane.inner.from;
    const Stride count = signed_count(plane.outer);
    for (Stride i = 0; i < count; ++i) {
      for (Stride channel = 0; channel < Channels; ++channel) {
        std::memcpy(target + (i * Channels + channel) * Bytes, source + channel * row + i * Bytes,
                    Bytes);
      }
    }
  });
}

// Transposes as many vectors as one has elements.
template <class Element>
class Square {
 public:
  static constexpr std::size_t kSide = 16 / sizeof(Element);

  // Each round interleaves the upper rows with the lower ones, which rotates the bits of every
  // element's place by one. After as many rounds as a row number has bits, rows are columns.
  [[gnu::always_inline]] static void transpose(const std::byte* from, Stride from_row,
                                               std::byte* to, Stride to_row) {
    constexpr auto kLanes = std::make_index_sequence<kSide>();
    Rows rows;
#pragma GCC unroll 16
    for (std::size_t i = 0; i < kSide; ++i) {
      std::memcpy(&rows[i].lanes, from + static_cast<Stride>(i) * from_row, sizeof(Vector));
    }
#pragma GCC unroll 4
    for (std::size_t round = 1; round < kSide; round *= 2) {
      const Rows before = rows;
#pragma GCC unroll 8
      for (std::size_t i = 0; i < kSide / 2; ++i) {
        rows[2 * i] = interleave<0>(before[i], before[i + kSide / 2], kLanes);
        rows[2 * i + 1] = interleave<kSide / 2>(before[i], before[i + kSide / 2], kLanes);
      }
    }
#pragma GCC unroll 16
    for (std::size_t i = 0; i < kSide; ++i) {
      std::memcpy(to + static_cast<Stride>(i) * to_row, &rows[i].lanes, sizeof(Vector));
    }
  }

 private:
  struct Vector {
    Element lanes __attribute__((vector_size(16)));
  };
  using Rows = std::array<Vector, kSide>;

  template <std::size_t First, std::size_t... Lane>
  static Vector interleave(Vector a, Vector b, std::index_sequence<Lane...> /*lanes*/) {
    return {__builtin_shufflevector(a.lanes, b.lanes, (First + Lane / 2 + Lane % 2 * kSide)...)};
  }
};

// The inner axis is dense in the destination, and the outer one in the source. The last square
// along each overlaps the one before it.
template <class Element>
void copy_transposed(const std::byte* from, std::byte* to, Plane plane) {
  constexpr auto kSide = static_cast<Stride>(Square<Element>::kSide);
  const auto [width, inner, outer] = plane;
  for (Stride next_j = 0; next_j < signed_count(outer); next_j += kSide) {
    const Stride j = std::min(next_j, signed_count(outer) - kSide);
    for (Stride next_i = 0; next_i < signed_count(inner); next_i += kSide) {
      const Stride i = std::min(next_i, signed_count(inner) - kSide);
      Square<Element>::transpose(from + i * inner.from + j * outer.from, inner.from,
                                 to + i * inner.to + j * outer.to, outer.to);
    }
  }
}

// Null if no vector code takes the plane.
template <class Element>
Loop vector_loop_for(const Plane& plane) {
  constexpr Stride kBytes = sizeof(Element);
  constexpr Index kSide = Square<Element>::kSide;
  const auto& [width, inner, outer] = plane;
  if (inner.to != kBytes) return nullptr;
  if (outer.from == kBytes) {
    if (inner.count >= kSide && outer.count >= kSide) return copy_transposed<Element>;
    const bool is_dense = outer.to == signed_count(inner) * kBytes;
    if (is_dense && inner.count == 2) return copy_interleaved<kBytes, 2>;
    if (is_dense && inner.count == 3) return copy_interleaved<kBytes, 3>;
    if (is_dense && inner.count == 4) return copy_interleaved<kBytes, 4>;
  }
  if (inner.count < 2 * kSide) return nullptr;
  switch (inner.from) {
    case -kBytes: return copy_stepped<kBytes, -1>;
    case 0: return copy_stepped<kBytes, 0>;
    case 2 * kBytes: return copy_stepped<kBytes, 2>;
    case 3 * kBytes: return copy_stepped<kBytes, 3>;
    case 4 * kBytes: return copy_stepped<kBytes, 4>;
    default: return nullptr;
  }
}

Loop vector_loop_for(const Plane& plane) {
  switch (plane.width) {
    case 1: return vector_loop_for<std::uint8_t>(plane);
    case 2: return vector_loop_for<std::uint16_t>(plane);
    case 4: return vector_loop_for<std::uint32_t>(plane);
    case 8: return vector_loop_for<std::uint64_t>(plane);
    default: return nullptr;
  }
}

Loop plain_loop_for(Index width) {
  switch (width) {
    case 1: return copy_each<1, true>;
    case 2: return copy_each<2, true>;
    case 3: return copy_each<2, false>;
    case 4: return copy_each<4, true>;
    case 8: return copy_each<8, true>;
    case 16: return copy_each<16, true>;
    default:
      return width < 8    ? copy_each<4, false>
             : width < 16 ? copy_each<8, false>
                          : copy_each<16, false>;
  }
}

}  // namespace

void copy_narrow(const std::byte* from, std::byte* to, const Strided& shape) {
  constexpr Index kShortLoop = 8;
  const std::span<const Axis> axes = shape.axes();
  const std::size_t second = is_permuted(shape) ? fastest_in_source(shape) : 1;
  Plane plane{shape.width(), axes[0], second < axes.size() ? axes[second] : Axis{}};
  Loop loop = vector_loop_for(plane);
  if (loop == nullptr) {
    loop = plain_loop_for(plane.width);
    if (plane.inner.count < std::min(kShortLoop, plane.outer.count)) {
      std::swap(plane.inner, plane.outer);
    }
  }
  Strided planes(1);
  for (std::size_t i = 1; i < axes.size(); ++i) {
    if (i != second) planes.repeat(axes[i]);
  }
  planes.for_each_run(0, 0, [&](Index source, Index target) {
    loop(from + static_cast<Stride>(source), to + static_cast<Stride>(target), plane);
  });
}

}  // namespace copyplan::detail

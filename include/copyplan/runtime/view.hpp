#pragma once

#include <cstdint>
#include <type_traits>

#include "copyplan/planner/range.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays, performance-no-int-to-ptr): device code has no std::array,
// and element 0 may lie outside the storage.

namespace copyplan {

/// Elements in one memory, for kernels and loops: trivially copyable, and it owns nothing. An
/// array's view is indexed as the whole array is, whatever part of it the memory holds.
template <class T, std::size_t Rank = 1>
struct View {
  template <class... Indices>
    requires(sizeof...(Indices) == Rank)
  COPYPLAN_HOST_DEVICE T& operator()(Indices... indices) const {
    const std::uintptr_t at[]{static_cast<std::uintptr_t>(static_cast<std::int64_t>(indices))...};
    std::uintptr_t address = origin;
    for (std::size_t axis = 0; axis != Rank; ++axis) address += at[axis] * strides[axis];
    return *reinterpret_cast<T*>(address);
  }
  template <class Integer>
    requires(Rank == 1)
  COPYPLAN_HOST_DEVICE T& operator[](Integer index) const {
    return (*this)(index);
  }

  template <class Const>
    requires(std::is_same_v<Const, const T> && !std::is_const_v<T>)
  COPYPLAN_HOST_DEVICE operator View<Const, Rank>() const {
    View<const T, Rank> view{origin};
    for (std::size_t axis = 0; axis != Rank; ++axis) {
      view.strides[axis] = strides[axis];
      view.ranges[axis] = ranges[axis];
    }
    return view;
  }

  std::uintptr_t origin = 0;      ///< The address that element 0 has, or would have.
  std::uint64_t strides[Rank]{};  ///< In bytes.
  Range ranges[Rank]{};           ///< A buffer's interior, or the box around an access's ranges.
};

}  // namespace copyplan

// NOLINTEND(modernize-avoid-c-arrays, performance-no-int-to-ptr)

#pragma once

#include "state.hpp"

// The steps of an array's calls that more than one file needs. All expect the lock, and may start
// the call over.

namespace copyplan::detail::inline runtime {

/// Copies all results to the caller's memory or, without any, to allocations in `host`, and waits.
void bring_home(ArrayState& array);

/// Where the elements of the caller's memory are. Throws unless the strides suit the shape.
Placement placement_of(Core& core, const Shape& shape, void* data, const ArrayOptions& options);

/// See `Array::resize`.
void resize(ArrayState& array, const Shape& shape, void* data, const Strides& strides);
/// Gives back memory that a resize has left unused, as far as there is room to move the rest.
void compact(ArrayState& array);

}  // namespace copyplan::detail::inline runtime

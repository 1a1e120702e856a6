#pragma once

#include <memory_resource>
#include <vector>

#include "common/line.hpp"

namespace copyplan::detail {

/// The ranges of boxes that have one dimension.
Line first_axes(std::span<const Box> boxes, std::pmr::memory_resource* memory);

/// Rewrites boxes, none of them empty, as disjoint ones with the same union, ordered by their first
/// corners. Whatever follows then touches each element once, however the input overlapped.
void make_disjoint(std::vector<Box>& boxes, std::pmr::memory_resource* memory);

}  // namespace copyplan::detail

#pragma once

#include <cstdlib>
#include <iostream>
#include <span>
#include <string_view>

#include "copyplan/testing/random.hpp"

namespace copyplan::fuzz {

/// Each target defines this.
void run(std::span<const std::uint8_t> input);

inline void require(bool holds, std::string_view complaint) {
  if (holds) return;
  std::cerr << "finding: " << complaint << '\n';
  std::abort();
}

}  // namespace copyplan::fuzz

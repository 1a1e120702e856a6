#pragma once

#include <cstdlib>
#include <iostream>

/// Ends an example whose result is wrong. Unlike `assert`, it does so in every build.
inline void expect(bool holds, const char* what) {
  if (holds) return;
  std::cerr << "expected: " << what << '\n';
  std::exit(EXIT_FAILURE);
}

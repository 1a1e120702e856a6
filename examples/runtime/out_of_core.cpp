// Sweeps over a pinned array that is four times its budget on the GPU.

#include "out_of_core.hpp"

#include <numeric>

using namespace examples;

int main() {
  constexpr Index kSize = 1 << 20;
  const Machine machine;
  const Runtime runtime(machine.backend(), {.budgets = {{gpu(0), kSize * sizeof(unsigned) / 4}}});
  const OwnedStream stream(machine.backend(), gpu(0));
  std::vector<unsigned> data(kSize);
  std::iota(data.begin(), data.end(), 0);
  const Registration pinned(machine.backend(), data.data(), kSize * sizeof(unsigned));
  {
    Array<unsigned> x(runtime, data.data(), {kSize});
    for (int sweep = 0; sweep < 3; ++sweep) add_one(machine, stream, x, kSize / 32);
  }
  std::vector<unsigned> expected(kSize);
  std::iota(expected.begin(), expected.end(), 3);
  return machine.report(data == expected);
}

// Kernels change a few scattered entries of a table that is a hundred times the budget.

#include <numeric>

#include "machine.hpp"

using namespace examples;

int main() {
  constexpr Index kSize = 100'000;
  const Machine machine;
  const Runtime runtime(machine.backend(), {.budgets = {{gpu(0), kSize * sizeof(unsigned) / 100}}});
  const OwnedStream stream(machine.backend(), gpu(0));
  std::vector<unsigned> data(kSize);
  std::iota(data.begin(), data.end(), 0);
  std::vector<unsigned> expected = data;
  Array<unsigned> table(runtime, data.data(), {kSize});

  for (const Index shared : {Index{7}, Index{50'000}}) {
    const std::vector<Index> rows{99'999, shared, 0};
    const auto part = table.write(gpu(0), Packed(rows), stream);  // part(1) is row `shared`.
    machine.launch(stream, {0, rows.size()}, Scale{part.view(), part.view(), 2, 1});
    for (const Index row : rows) expected[row] = 2 * expected[row] + 1;
  }
  table.flush();
  return machine.report(data == expected);
}

// The host changes a few rows of a large pinned table between kernels.

#include "sparse_update.hpp"

using namespace examples;

int main() {
  constexpr Index kRows = 4096;
  constexpr Index kSize = kRows * kRowLength;
  const Machine machine;
  const Runtime runtime(machine.backend());
  const OwnedStream stream(machine.backend(), gpu(0));
  Buffer<unsigned> pinned(runtime, host(), kSize);
  Buffer<unsigned> result(runtime, gpu(0), kSize);
  pinned.fill(0);
  Array<unsigned> table(runtime, pinned.data(), {kSize});

  std::vector<unsigned> expected(kSize, 1);
  std::mt19937_64 random(1);
  for (unsigned round = 1; round <= 4; ++round) {
    const std::vector<Range> rows = some_rows(kRows, random);
    const auto change = [&](View<unsigned> view) {
      for (const Range row : rows) {
        for (Index i = row.begin; i < row.end; ++i) {
          view[i] = round;
          expected[i] = 3 * round + 1;
        }
      }
    };
    const auto on_gpu = update(table, rows, change, stream);
    machine.launch(stream, table.whole(), Scale{on_gpu.view(), result.view(), 3, 1});
  }
  runtime.synchronize();
  const std::uint64_t uploaded = runtime.counters()[{host(), gpu(0)}].bytes;
  return machine.report(result.to_vector() == expected &&
                        uploaded < 11 * kSize * sizeof(unsigned) / 10);
}

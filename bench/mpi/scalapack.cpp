// Checks and times the block-cyclic example against ScaLAPACK's pdgemr2d.

#include <fmt/format.h>

#include "examples/mpi/block_cyclic.hpp"
#include "race.hpp"

// NOLINTBEGIN(readability-identifier-naming): ScaLAPACK has no header.
extern "C" {
void Cblacs_get(int context, int what, int* value);
void Cblacs_gridinit(int* context, const char* order, int rows, int columns);
void Cpdgemr2d(int rows, int columns, double* from, int from_row, int from_column,
               int* from_descriptor, double* to, int to_row, int to_column, int* to_descriptor,
               int context);
}
// NOLINTEND(readability-identifier-naming)

namespace copyplan::bench {
namespace {

using namespace examples;

struct Distributed {
  Distributed(const Shape& matrix, const BlockCyclic& distribution, const MpiBackend& mpi,
              int context)
      : dealt(distribution), array(ProcessGrid(mpi.ranks()).part_of(matrix, dealt, mpi.rank())) {
    const auto whole = [](Index number) { return static_cast<int>(number); };
    descriptor = {1,
                  context,
                  whole(matrix.whole()[0].size()),
                  whole(matrix.whole()[1].size()),
                  whole(dealt.rows.block),
                  whole(dealt.columns.block),
                  0,
                  0,
                  whole(array.layout.window()[0].size())};
  }

  BlockCyclic dealt;
  LocalArray array;
  std::array<int, 9> descriptor{};
};

// A block of 0 stands for tiles.
void measure(Report& report, MpiBackend& mpi, int context, Index side, Index from_block,
             Index to_block) {
  constexpr int kTurns = 5;
  const auto word = [](Index block) { return block == 0 ? "tiles" : std::to_string(block); };
  const std::string name =
      fmt::format("{0}x{0}, {1} to {2}", side, word(from_block), word(to_block));
  if (!report.wants(name)) return;
  const Shape matrix({side, side}, sizeof(double));
  const ProcessGrid grid(mpi.ranks());
  const auto distributed = [&](Index block) {
    return Distributed(matrix, block == 0 ? grid.tiles(matrix) : grid.blocks(block), mpi, context);
  };
  Distributed from = distributed(from_block);
  Distributed to = distributed(to_block);
  std::vector<double> source = numbered(from.array);
  std::vector<double> ours(to.array.layout.bytes() / sizeof(double));
  std::vector<double> theirs(ours.size());

  const auto prepare = [&] {
    return prepare_redistribution(mpi, matrix, from.dealt, source.data(), to.dealt, ours.data());
  };
  MpiExchange exchange = prepare();
  const auto by_scalapack = [&] {
    Cpdgemr2d(static_cast<int>(side), static_cast<int>(side), source.data(), 1, 1,
              from.descriptor.data(), theirs.data(), 1, 1, to.descriptor.data(), context);
  };
  const std::vector<double> ns =
      race({by_scalapack, [&] { exchange.run(); }, [&] { prepare().run(); }}, kTurns);
  require(ours == theirs && ours == numbered(to.array), name + ": the results differ");
  if (mpi.rank() != 0) return;
  report.add({name, "mpi-scalapack", "pdgemr2d", ns[0], ns[1],
              fmt::format("with planning {:.2f}x", ns[0] / ns[2])});
}

void run(Report& report) {
  MpiBackend mpi(MPI_COMM_WORLD);
  const ProcessGrid grid(mpi.ranks());
  int context = 0;
  Cblacs_get(0, 0, &context);
  Cblacs_gridinit(&context, "Row", static_cast<int>(grid.rows), static_cast<int>(grid.columns));
  measure(report, mpi, context, 1000, 48, 0);
  measure(report, mpi, context, 4000, 64, 0);
  measure(report, mpi, context, 4000, 256, 0);
  measure(report, mpi, context, 4000, 0, 64);
}

}  // namespace
}  // namespace copyplan::bench

int main(int argc, char** argv) {
  using namespace copyplan::bench;
  return main_on_ranks(run, "Times a redistribution against ScaLAPACK's", argc, argv);
}

// Takes a matrix in host memory from ScaLAPACK's block-cyclic distribution to one tile for each
// rank. bench/mpi/scalapack.cpp compares the same code with ScaLAPACK's own.

#include "block_cyclic.hpp"

#include "job.hpp"

using namespace copyplan;
using namespace copyplan::examples;

namespace {

std::string run(Backend& /*local*/) {
  MpiBackend mpi(MPI_COMM_WORLD);
  const Shape matrix({1000, 700}, sizeof(double));
  const ProcessGrid grid(mpi.ranks());
  const BlockCyclic blocks = grid.blocks(48);
  const BlockCyclic tiles = grid.tiles(matrix);

  std::vector<double> source = numbered(grid.part_of(matrix, blocks, mpi.rank()));
  const std::vector<double> expected = numbered(grid.part_of(matrix, tiles, mpi.rank()));
  std::vector<double> target(expected.size());
  prepare_redistribution(mpi, matrix, blocks, source.data(), tiles, target.data()).run();
  if (target != expected) throw std::runtime_error("a tile is wrong");
  return "blocks of 48 x 48 to tiles";
}

}  // namespace

int main(int argc, char** argv) { return run_job(run, argc, argv); }

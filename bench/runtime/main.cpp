// Races arrays against hand-written CUDA. docs/performance.md has the method.

#include "runtime/race.hpp"

namespace copyplan::bench {
namespace {

void run(Report& report) {
  const Machine machine;
  if (machine.mock() != nullptr) throw std::runtime_error("this benchmark needs a GPU");
  for (const auto suite : {stencils, updates, sweeps, products, overheads}) suite(report, machine);
}

}  // namespace
}  // namespace copyplan::bench

int main(int argc, char** argv) {
  return copyplan::bench::guarded_main(copyplan::bench::run, "Arrays against hand-written CUDA",
                                       argc, argv);
}

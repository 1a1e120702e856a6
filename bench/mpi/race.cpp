#include "race.hpp"

#include <unistd.h>

#include <cstdlib>
#include <iostream>

namespace copyplan::bench {
namespace {

double batch_ns(const Contestant& work, int calls) {
  MPI_Barrier(MPI_COMM_WORLD);
  double ns = nanoseconds_of([&] {
    for (int call = 0; call < calls; ++call) work();
  });
  MPI_Allreduce(MPI_IN_PLACE, &ns, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return ns / calls;
}

void ensure_launched(int argc, char** argv) {
  for (const char* sign : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    if (std::getenv(sign) != nullptr) return;
  }
  std::string launcher = COPYPLAN_MPIRUN;
  std::string ranks = "2";
  std::vector<char*> command{launcher.data(), ranks.data()};
  command.insert(command.end(), argv, argv + argc + 1);
  execv(command.front(), command.data());
  throw std::runtime_error("could not start " + launcher);
}

}  // namespace

std::vector<double> race(const std::vector<Contestant>& contestants, int turns) {
  std::vector<std::vector<double>> samples(contestants.size());
  for (int turn = 0; turn < turns; ++turn) {
    for (std::size_t i = 0; i < contestants.size(); ++i) {
      const int calls = 1 + static_cast<int>(1e6 / batch_ns(contestants[i], 2));
      samples[i].push_back(batch_ns(contestants[i], calls));
    }
  }
  std::vector<double> medians(samples.size());
  std::ranges::transform(samples, medians.begin(), median);
  return medians;
}

void require(bool condition, const std::string& complaint) {
  if (condition) return;
  std::cerr << complaint << '\n';
  MPI_Abort(MPI_COMM_WORLD, 1);
}

std::vector<MpiPlacement> placements_by_number(const Directory& directory) {
  return mpi_placements(directory, [](Memory memory) { return static_cast<int>(memory.number); });
}

int main_on_ranks(void (*run)(Report&), const char* about, int argc, char** argv) {
  try {
    Report report(about, argc, argv);
    ensure_launched(argc, argv);
    MPI_Init(&argc, &argv);
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(ranks >= 2, "this benchmark needs at least 2 ranks");
    run(report);
    if (rank == 0) report.finish();
    MPI_Finalize();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

}  // namespace copyplan::bench

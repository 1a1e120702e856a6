#pragma once

// What the examples for several ranks share. Each takes the name of a backend:
//
//     mpirun -n 4 PROGRAM         on the mock
//     mpirun -n 4 PROGRAM cuda    in device memory; the ranks may share a card

#include <iostream>

#include "copyplan/backends/mock.hpp"
#include "copyplan/backends/mpi.hpp"
#include "copyplan/planner.hpp"
#ifdef COPYPLAN_HAS_CUDA
#include "copyplan/backends/cuda.hpp"
#endif

namespace copyplan::examples {

/// Rank N owns the memories that have its number.
inline int owner_of(Memory memory) { return static_cast<int>(memory.number); }

/// One of `parts` nearly equal stretches of an axis.
inline Range part(Index length, Index index, Index parts) {
  return {length * index / parts, length * (index + 1) / parts};
}

/// On CUDA, a rank uses one of the node's cards, and calls it `gpu0`.
inline std::unique_ptr<Backend> local_backend(std::string_view name) {
  if (name == "mock") return std::make_unique<MockBackend>();
#ifdef COPYPLAN_HAS_CUDA
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (name == "cuda") {
    const int device = rank % std::max(CudaBackend::device_count(), 1);
    return std::make_unique<CudaBackend>(CudaOptions{.devices = {device}});
  }
#endif
  throw std::runtime_error("this build has no backend named " + std::string(name));
}

/// Runs an example on every rank. It throws if an element is wrong, and returns a line to print.
inline int run_job(std::string (*example)(Backend& local), int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    const std::string summary = example(*local_backend(argc > 1 ? argv[1] : "mock"));
    MPI_Barrier(MPI_COMM_WORLD);  // A rank whose check fails aborts all before this is passed.
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) std::cout << summary << ", every element right\n";
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return MPI_Finalize();
}

}  // namespace copyplan::examples

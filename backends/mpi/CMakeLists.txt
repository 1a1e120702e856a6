if(NOT COPYPLAN_WITH_MPI)
  return()
endif()
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(STATUS "copyplan: building without the MPI backend")
  return()
endif()

copyplan_library(mpi
  ballot.cpp
  cluster.cpp
  communicator.cpp
  direct.cpp
  envelope.cpp
  mpi.cpp
  own_reads.cpp
  packer.cpp
  program.cpp
  routes.cpp
  run.cpp
  session.cpp
  share.cpp
  tasks.cpp)
target_link_libraries(copyplan_mpi PUBLIC copyplan::backend MPI::MPI_CXX)
target_include_directories(copyplan_mpi PRIVATE ..)

# How the tests, the example and the benchmark start their ranks.
if(MPIEXEC_EXECUTABLE AND (COPYPLAN_BUILD_TESTS OR COPYPLAN_BUILD_BENCHMARKS))
  set(launcher ${PROJECT_BINARY_DIR}/bin/mpirun_local)
  configure_file(mpirun_local.in ${launcher} @ONLY)
  set(COPYPLAN_MPIRUN ${launcher} CACHE INTERNAL "")
else()
  unset(COPYPLAN_MPIRUN CACHE)
endif()

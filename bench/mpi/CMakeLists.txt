if(NOT TARGET copyplan::mpi OR NOT COPYPLAN_MPIRUN)
  return()
endif()

add_library(bench_race STATIC race.cpp)
target_link_libraries(bench_race PUBLIC bench_report copyplan::mpi)
target_include_directories(bench_race PUBLIC ..)
target_compile_definitions(bench_race PRIVATE COPYPLAN_MPIRUN="${COPYPLAN_MPIRUN}")
copyplan_warnings(bench_race)

copyplan_program(bench_mpi SOURCES collectives.cpp main.cpp LINK bench_race)

copyplan_program(bench_mpi_planning SOURCES planning.cpp LINK bench_race)
target_include_directories(bench_mpi_planning PRIVATE ${PROJECT_SOURCE_DIR}/backends)

if(COPYPLAN_HAS_CUDA)
  add_library(bench_pull STATIC pull.cu)  # Apart, so that nvcc gets none of MPI's flags.
  target_link_libraries(bench_pull PUBLIC copyplan::cuda)
  copyplan_local_architecture(bench_pull)
  copyplan_program(bench_mpi_gpu SOURCES gpu.cpp LINK bench_race bench_pull)
endif()

if(MPI_mpi_LIBRARY MATCHES openmpi)
  find_library(COPYPLAN_SCALAPACK scalapack-openmpi DOC "A ScaLAPACK for the MPI that was found")
endif()
if(COPYPLAN_SCALAPACK)
  copyplan_program(bench_mpi_scalapack SOURCES scalapack.cpp LINK bench_race ${COPYPLAN_SCALAPACK})
endif()
if(COPYPLAN_BUILD_TESTS AND COPYPLAN_SCALAPACK)
  copyplan_mpi_test(mpi_scalapack bench_mpi_scalapack --filter 1000x1000)
elseif(COPYPLAN_BUILD_TESTS)
  copyplan_skipped_test(mpi_scalapack "no ScaLAPACK")
endif()

if(NOT TARGET copyplan::mpi OR NOT COPYPLAN_MPIRUN)
  copyplan_skipped_test(example_mpi "no MPI")
  return()
endif()

copyplan_program(example_mpi SOURCES tiles.cpp
  LINK copyplan::mpi copyplan::mock $<TARGET_NAME_IF_EXISTS:copyplan::cuda>)
copyplan_mpi_test(example_mpi example_mpi)

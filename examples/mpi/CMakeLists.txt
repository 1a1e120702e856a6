if(NOT TARGET copyplan::mpi OR NOT COPYPLAN_MPIRUN)
  copyplan_skipped_test(example_mpi "no MPI")
  return()
endif()

function(copyplan_mpi_example name source)
  copyplan_program(${name} SOURCES ${source}
    LINK copyplan::mpi copyplan::mock $<TARGET_NAME_IF_EXISTS:copyplan::cuda>)
  copyplan_mpi_test(${name} ${name})
endfunction()

copyplan_mpi_example(example_mpi tiles.cpp)
copyplan_mpi_example(example_mpi_reshard reshard.cpp)
copyplan_mpi_example(example_mpi_halo periodic_halo.cpp)
copyplan_mpi_example(example_mpi_block_cyclic block_cyclic.cpp)

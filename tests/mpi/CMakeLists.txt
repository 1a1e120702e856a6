if(NOT TARGET copyplan::mpi OR NOT COPYPLAN_MPIRUN)
  copyplan_skipped_test(mpi "no MPI")
  return()
endif()

# Runs a program on 2 and on 4 ranks. The ranks may outnumber the free cores, so they yield while
# they wait. The launcher's timeout comes first, as it also ends the ranks.
function(copyplan_mpi_test name program)
  foreach(ranks 2 4)
    add_test(NAME ${name}_${ranks}_ranks COMMAND ${COPYPLAN_MPIRUN} ${ranks} $<TARGET_FILE:${program}>)
    set_tests_properties(${name}_${ranks}_ranks PROPERTIES TIMEOUT 150 ENVIRONMENT
      "MPIEXEC_TIMEOUT=120;OMPI_MCA_mpi_yield_when_idle=1;OMPI_MCA_hwloc_base_binding_policy=none")
  endforeach()
endfunction()

copyplan_program(test_mpi SOURCES mpi_test.cpp LINK test_support copyplan::mpi copyplan::mock)
copyplan_mpi_test(mpi test_mpi)

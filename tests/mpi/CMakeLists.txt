if(NOT TARGET copyplan::mpi OR NOT COPYPLAN_MPIRUN)
  copyplan_skipped_test(mpi "no MPI")
  return()
endif()

# Runs a program, with any further arguments, on 2 and on 4 ranks. The ranks may outnumber the free cores, so they yield while
# they wait. The launcher's timeout comes first, as it also ends the ranks.
function(copyplan_mpi_test name program)
  set(settings MPIEXEC_TIMEOUT=120 OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_hwloc_base_binding_policy=none)
  set(settings ${settings} PARENT_SCOPE)
  foreach(ranks 2 4)
    add_test(NAME ${name}_${ranks}_ranks COMMAND ${COPYPLAN_MPIRUN} ${ranks} $<TARGET_FILE:${program}> ${ARGN})
    set_tests_properties(${name}_${ranks}_ranks PROPERTIES TIMEOUT 150 ENVIRONMENT "${settings}")
  endforeach()
endfunction()

add_library(test_mpi_main OBJECT main.cpp)
target_link_libraries(test_mpi_main PUBLIC test_support copyplan::mpi copyplan::mock)
copyplan_warnings(test_mpi_main)

copyplan_program(test_mpi
  SOURCES direct_test.cpp errors_test.cpp messages_test.cpp overlap_test.cpp
  LINK test_mpi_main test_support)
copyplan_mpi_test(mpi test_mpi)

# Open MPI then sends over the loopback. Other MPIs ignore this.
add_test(NAME mpi_over_tcp COMMAND ${COPYPLAN_MPIRUN} 3 $<TARGET_FILE:test_mpi>)
set_tests_properties(mpi_over_tcp PROPERTIES TIMEOUT 150 ENVIRONMENT "${settings};OMPI_MCA_btl=self,tcp")

if(COPYPLAN_HAS_CUDA)
  copyplan_program(test_mpi_gpu SOURCES gpu_test.cpp LINK test_mpi_main test_support copyplan::cuda ${CMAKE_DL_LIBS})
  copyplan_mpi_test(mpi_gpu test_mpi_gpu)
  set_tests_properties(mpi_gpu_2_ranks mpi_gpu_4_ranks PROPERTIES
    SKIP_REGULAR_EXPRESSION "skipped: this machine" RUN_SERIAL ON)
endif()

# copyplan_example(NAME SOURCES ... LINK ...): built and run by the tests.
function(copyplan_example name)
  copyplan_program(example_${name} ${ARGN})
  add_test(NAME example_${name} COMMAND example_${name})
endfunction()

copyplan_example(plan SOURCES plan.cpp LINK copyplan::planner)
set_tests_properties(example_plan PROPERTIES
  PASS_REGULAR_EXPRESSION "^a -> cpu: .200, 400., 800 bytes\n$")

copyplan_example(buffers SOURCES buffers.cpp LINK copyplan::runtime copyplan::mock)
copyplan_example(transfers SOURCES transfers.cpp LINK copyplan::mock)
copyplan_example(tensors SOURCES tensors.cpp LINK copyplan::backend)
copyplan_example(own_backend SOURCES own_backend.cpp LINK copyplan::testing)
copyplan_example(periodic SOURCES layouts/periodic.cpp LINK copyplan::backend)
copyplan_example(block_cyclic SOURCES layouts/block_cyclic.cpp LINK copyplan::backend)
if(TARGET copyplan::dryrun)
  copyplan_example(arrays SOURCES arrays.cpp LINK copyplan::runtime copyplan::mock copyplan::dryrun)
  copyplan_example(find_a_bug SOURCES find_a_bug.cpp LINK copyplan::testing copyplan::dryrun)
endif()

add_subdirectory(embedding)
add_subdirectory(mpi)
add_subdirectory(runtime)

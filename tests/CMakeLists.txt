find_package(doctest REQUIRED)

add_library(test_support OBJECT support/allocations.cpp)
target_link_libraries(test_support PUBLIC doctest::doctest copyplan::testing)
# Tests may look inside the libraries.
target_include_directories(test_support PUBLIC . .. ../planner ../backends ../fuzz)
target_compile_definitions(test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
copyplan_warnings(test_support)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  # ThreadSanitizer's static library has an operator new that ours would clash with.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-resource-dir
                  OUTPUT_VARIABLE resources OUTPUT_STRIP_TRAILING_WHITESPACE)
  target_link_options(test_support PUBLIC
    -shared-libsan -frtlib-add-rpath LINKER:-rpath,${resources}/lib/linux)
endif()

add_library(test_main OBJECT support/main.cpp)
target_link_libraries(test_main PUBLIC doctest::doctest)

# copyplan_test(NAME SOURCES ... LINK ...). Exit status 77 means skipped.
function(copyplan_test name)
  copyplan_program(test_${name} ${ARGN})
  target_link_libraries(test_${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# A test that this build cannot have still shows as skipped.
function(copyplan_skipped_test name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped")
endfunction()

copyplan_test(planner LINK test_main SOURCES
  planner/box_test.cpp
  planner/cell_map_test.cpp
  planner/directory_test.cpp
  planner/joint_test.cpp
  planner/line_test.cpp
  planner/local_array_test.cpp
  planner/property_test.cpp
  planner/range_test.cpp
  planner/region_test.cpp
  planner/retract_test.cpp
  planner/route_test.cpp
  planner/topology_test.cpp
  planner/tag_test.cpp
  planner/verify_test.cpp)
copyplan_test(backends LINK test_main SOURCES
  backends/batch_test.cpp
  backends/host_test.cpp
  backends/mock_test.cpp
  backends/strided_test.cpp)

copyplan_test(runtime LINK test_main copyplan::runtime SOURCES
  runtime/array_test.cpp
  runtime/buffer_test.cpp
  runtime/callers_memory_test.cpp
  runtime/eviction_test.cpp
  runtime/failure_test.cpp
  runtime/placement_test.cpp
  runtime/selections_test.cpp
  runtime/threads_test.cpp)
copyplan_test(stress LINK test_main example_machine SOURCES runtime/stress_test.cpp)

copyplan_test(kit LINK test_main SOURCES kit/kit_test.cpp)

if(TARGET copyplan)
  copyplan_test(dryrun LINK test_main copyplan::dryrun SOURCES
    dryrun/dump_test.cpp
    dryrun/input_test.cpp)
  find_package(nlohmann_json REQUIRED)
  target_link_libraries(test_dryrun PRIVATE nlohmann_json::nlohmann_json)
  add_test(NAME command COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/command_test.sh $<TARGET_FILE:copyplan>
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()
add_test(NAME docs COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/docs_test.cmake
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

add_subdirectory(${PROJECT_SOURCE_DIR}/fuzz/targets fuzz)

if(COPYPLAN_HAS_CUDA)
  add_library(test_cuda_common OBJECT cuda/backend_test.cpp cuda/tensor_test.cpp cuda/neighbours_test.cpp)
  target_link_libraries(test_cuda_common PRIVATE test_support copyplan::cuda_host)
  copyplan_warnings(test_cuda_common)
  copyplan_test(cuda_simulated
    SOURCES cuda/process_test.cpp cuda/simulated_copies.cpp cuda/simulated_driver.cpp
            cuda/simulated_kernels.cpp cuda/simulated_pools.cpp
            cuda/simulated_runtime.cpp cuda/simulated_state.cpp cuda/simulated_test.cpp
    LINK test_main test_cuda_common copyplan::cuda_host ${CMAKE_DL_LIBS})
  copyplan_test(cuda_gpu
    SOURCES cuda/real_test.cpp cuda/runtime_test.cpp
    LINK test_cuda_common example_machine)
  set_tests_properties(cuda_gpu PROPERTIES RUN_SERIAL ON)  # It fills the GPU's memory.
  copyplan_test(cuda_lifetime SOURCES cuda/lifetime.cpp LINK copyplan::cuda)
else()
  copyplan_skipped_test(cuda_simulated "no CUDA toolkit")
  copyplan_skipped_test(cuda_gpu "no CUDA toolkit")
  copyplan_skipped_test(cuda_lifetime "no CUDA toolkit")
endif()

add_subdirectory(capi)
add_subdirectory(mpi)
add_subdirectory(packaging)
add_subdirectory(python)

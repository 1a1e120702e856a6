# Each target replays its corpus as a test. The fuzz preset links them to libFuzzer instead.
option(COPYPLAN_LIBFUZZER "Link the fuzz targets to libFuzzer" OFF)

add_library(fuzz_entry OBJECT entry.cpp)
target_link_libraries(fuzz_entry PUBLIC copyplan::testing)
target_include_directories(fuzz_entry PUBLIC .. ../../planner ../../backends)
copyplan_warnings(fuzz_entry)
if(COPYPLAN_LIBFUZZER)
  target_compile_definitions(fuzz_entry PRIVATE COPYPLAN_LIBFUZZER)
  target_link_options(fuzz_entry PUBLIC -fsanitize=fuzzer)
endif()
add_custom_target(fuzzers)

function(copyplan_fuzz_target name)
  copyplan_program(fuzz_${name} SOURCES ${name}.cpp ${ARGN} LINK fuzz_entry)
  add_dependencies(fuzzers fuzz_${name})
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} -runs=0 ${PROJECT_SOURCE_DIR}/fuzz/corpus/${name})
endfunction()

copyplan_fuzz_target(cell_map)
copyplan_fuzz_target(planner)
copyplan_fuzz_target(transfers
  ../../backends/cuda/block_tables.cpp
  ../../backends/cuda/fuser.cpp
  ../../backends/cuda/job_writer.cpp
  ../../backends/cuda/tiling.cpp)
copyplan_fuzz_target(runtime LINK copyplan::runtime)
if(TARGET copyplan::dryrun)
  copyplan_fuzz_target(scenario LINK copyplan::dryrun)
endif()

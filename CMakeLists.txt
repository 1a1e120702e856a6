cmake_minimum_required(VERSION 3.25)
project(copyplan VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Minimal copy schedules between a host and its replicas, and backends to run them")

option(COPYPLAN_BUILD_TOOLS "Build the scenario library and the command" ${PROJECT_IS_TOP_LEVEL})
option(COPYPLAN_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(COPYPLAN_BUILD_BENCHMARKS "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(COPYPLAN_WITH_CUDA "Build the CUDA backend if the toolkit is found" ON)
option(COPYPLAN_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
endif()

include(cmake/targets.cmake)

add_subdirectory(planner)
add_subdirectory(dryrun)
add_subdirectory(cli)

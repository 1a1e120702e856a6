# A user of the CUDA backend whose project compiles nothing with nvcc.
cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES CXX)

if(SUBDIRECTORY)
  add_subdirectory(${SUBDIRECTORY} copyplan)
else()
  find_package(copyplan 0.1 REQUIRED COMPONENTS cuda mock)
endif()
if(CMAKE_CUDA_COMPILER_LOADED)
  message(FATAL_ERROR "CUDA was enabled as a language of this project")
endif()

add_executable(program main.cpp)
target_link_libraries(program PRIVATE copyplan::cuda copyplan::mock)

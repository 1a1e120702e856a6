# Compiles each installed header alone or, given NVCC, all of them in one run of that.
cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES CXX)

find_package(copyplan REQUIRED COMPONENTS planner OPTIONAL_COMPONENTS mpi)
set(libraries copyplan::planner)
get_target_property(include_folder copyplan::planner INTERFACE_INCLUDE_DIRECTORIES)
file(GLOB_RECURSE headers RELATIVE ${include_folder} ${include_folder}/copyplan/*)
if(NOT copyplan/planner.hpp IN_LIST headers)
  message(FATAL_ERROR "The headers are not in ${include_folder}")
endif()
if(TARGET copyplan::mpi)
  list(APPEND libraries copyplan::mpi)
else()
  list(REMOVE_ITEM headers copyplan/backends/mpi.hpp)
endif()

add_library(alone OBJECT)
target_link_libraries(alone PRIVATE ${libraries})
target_include_directories(alone PRIVATE ${include_folder})
set_target_properties(alone PROPERTIES NO_SYSTEM_FROM_IMPORTED ON CXX_EXTENSIONS OFF)
foreach(header IN LISTS headers)
  file(CONFIGURE OUTPUT ${header}.cpp CONTENT "#include <${header}>\n")
  target_sources(alone PRIVATE ${PROJECT_BINARY_DIR}/${header}.cpp)
  string(APPEND includes "#include <${header}>\n")
endforeach()

if(NVCC)
  set_target_properties(alone PROPERTIES EXCLUDE_FROM_ALL ON)
  file(CONFIGURE OUTPUT all.cu CONTENT "${includes}")
  add_custom_target(under_nvcc ALL COMMAND_EXPAND_LISTS VERBATIM
    COMMAND ${NVCC} -std=c++20 -Werror all-warnings -c all.cu
      "-I$<JOIN:$<TARGET_PROPERTY:alone,INCLUDE_DIRECTORIES>,;-I>"
      "-D$<JOIN:OUTSIDE;$<TARGET_PROPERTY:alone,COMPILE_DEFINITIONS>,;-D>")
endif()

# Gives one of our targets our warnings, which its users do not inherit.
function(copyplan_warnings target)
  set(warnings -Wall -Wextra -Wshadow -Wconversion)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    list(APPEND warnings -Wno-restrict)  # It fires inside std::string's own concatenation.
  endif()
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>:${warnings};-Wpedantic>"
    "$<$<COMPILE_LANG_AND_ID:C,GNU,Clang>:${warnings};-Wpedantic>")
  set_target_properties(${target} PROPERTIES
    C_STANDARD 99
    C_EXTENSIONS OFF
    CXX_EXTENSIONS OFF
    COMPILE_WARNING_AS_ERROR ${COPYPLAN_WARNINGS_AS_ERRORS})
endfunction()

# Adds the library copyplan::NAME. Its sources include each other relative to the current folder,
# and the private headers of other folders relative to the project's.
# Unless it is an OBJECT library, install.cmake makes it the component NAME of the package.
function(copyplan_library name)
  set(target copyplan_${name})
  add_library(${target} ${ARGN})
  add_library(copyplan::${name} ALIAS ${target})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name}
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  copyplan_warnings(${target})
  if(BUILD_SHARED_LIBS OR CMAKE_POSITION_INDEPENDENT_CODE)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    # Or g++ would inline none of the library's own functions.
    target_compile_options(${target} PRIVATE
      $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-semantic-interposition>)
  endif()
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT COPYPLAN_INSTALL)  # It is built only if it is linked.
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  if(NOT OBJECT IN_LIST ARGN)
    set_property(GLOBAL APPEND PROPERTY COPYPLAN_COMPONENTS ${name})
  endif()
endfunction()

# copyplan_program(TARGET SOURCES ... LINK ...)
function(copyplan_program target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(${target} ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE ${arg_LINK})
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR})
  copyplan_warnings(${target})
endfunction()

# For programs that run only where they are built: compiles their kernels for this machine's GPU
# alone or, if it has none, for one architecture.
function(copyplan_local_architecture target)
  set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES ${COPYPLAN_LOCAL_ARCHITECTURE})
endfunction()

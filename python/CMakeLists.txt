# The package is put together in the build tree, where the tests import it from.
set(package ${CMAKE_CURRENT_BINARY_DIR}/copyplan)
foreach(file __init__.py errors.py py.typed testing.py types.py)
  configure_file(copyplan/${file} ${package}/${file} COPYONLY)
endforeach()

# Gives a module its place, and hides the libraries in it from the rest of the process.
function(copyplan_python_module target name)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${package})
  copyplan_warnings(${target})
  if(SKBUILD)
    install(TARGETS ${target} DESTINATION copyplan)
  endif()
endfunction()

nanobind_add_module(python_core NB_SUPPRESS_WARNINGS NB_DOMAIN copyplan
  src/across_ranks.cpp
  src/casters.cpp
  src/copy.cpp
  src/flight.cpp
  src/launch.cpp
  src/module.cpp
  src/planner.cpp
  src/reshard.cpp
  src/scenarios.cpp
  src/schedule.cpp
  src/shards.cpp
  src/tensor.cpp)
target_link_libraries(python_core
  PRIVATE copyplan::dryrun copyplan::testing $<TARGET_NAME_IF_EXISTS:copyplan::cuda>)
target_compile_definitions(python_core PRIVATE COPYPLAN_VERSION="${PROJECT_VERSION}")
copyplan_python_module(python_core _core)

nanobind_add_stub(python_package MODULE copyplan._core OUTPUT ${package}/_core.pyi
  PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR} DEPENDS python_core)

if(TARGET copyplan::mpi)
  Python_add_library(python_mpi MODULE WITH_SOABI src/mpi.cpp)
  target_link_libraries(python_mpi PRIVATE copyplan::mpi)
  set_target_properties(python_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  copyplan_python_module(python_mpi _mpi)
  add_dependencies(python_package python_mpi)
endif()

if(SKBUILD)
  install(FILES ${package}/_core.pyi DESTINATION copyplan)
  install(TARGETS copyplan DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()

# Installs the headers, the command and each library of copyplan_library(), with the files by which
# CMake and pkg-config find them. Those name their own folder relatively, so the tree may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Sets `needs` to the components and outside packages that an installed library links. A package is
# known by the namespace of its targets.
function(copyplan_needs name)
  get_target_property(links copyplan_${name} LINK_LIBRARIES)
  list(FILTER links INCLUDE REGEX "^[A-Za-z0-9_]+::")  # Not flags, nor $<BUILD_INTERFACE:...>.
  list(TRANSFORM links REPLACE "^copyplan::|::.*" "")
  list(REMOVE_DUPLICATES links)
  set(needs ${links} PARENT_SCOPE)
endfunction()

# Lets an installed program or library find our shared libraries beside it, and others where they were.
function(copyplan_install_rpath target folder)
  if(BUILD_SHARED_LIBS)
    file(RELATIVE_PATH to_libraries ${folder} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${to_libraries}")
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endfunction()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/copyplan)
get_property(components GLOBAL PROPERTY COPYPLAN_COMPONENTS)
set(needs_of_components "")
foreach(name IN LISTS components)
  # An export for each, so that a user loads, and needs the packages of, only some.
  install(TARGETS copyplan_${name} EXPORT copyplan-${name}
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT copyplan-${name} NAMESPACE copyplan:: DESTINATION ${package_folder}/${name})
  copyplan_install_rpath(copyplan_${name} ${CMAKE_INSTALL_FULL_LIBDIR})
  copyplan_needs(${name})
  string(APPEND needs_of_components "\n  set(needs_${name} ${needs})")
endforeach()
install(DIRECTORY include/copyplan TYPE INCLUDE)

if(COPYPLAN_BUILD_TOOLS)
  install(TARGETS copyplan)
  copyplan_install_rpath(copyplan ${CMAKE_INSTALL_FULL_BINDIR})
endif()

# What a linker of C or Fortran leaves out, and static libraries of C++ need.
set(cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER cxx_runtime EXCLUDE REGEX "^(c|gcc.*)$")
list(REMOVE_DUPLICATES cxx_runtime)

configure_file(cmake/copyplan-config.cmake.in package/copyplan-config.cmake @ONLY)
write_basic_package_version_file(package/copyplan-config-version.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/copyplan-config.cmake
              ${PROJECT_BINARY_DIR}/package/copyplan-config-version.cmake
        DESTINATION ${package_folder})

if(COPYPLAN_BUILD_C)
  include(cmake/pkg_config.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "^${PROJECT_SOURCE_DIR}/(build[^/]*|[.]git)(/|$)")
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()

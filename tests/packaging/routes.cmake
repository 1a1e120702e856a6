# Runs the function `route` in the empty folder `work`. `prefix` is an installed tree.
cmake_minimum_required(VERSION 3.25)
include(${CMAKE_CURRENT_BINARY_DIR}/settings.cmake)
set(here ${CMAKE_CURRENT_LIST_DIR})
set(work ${CMAKE_CURRENT_BINARY_DIR}/builds/${name})
set(prefix ${CMAKE_CURRENT_BINARY_DIR}/builds/${install}/moved)

function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${work} COMMAND_ERROR_IS_FATAL ANY
                  COMMAND_ECHO STDOUT)
endfunction()

# With no build type nothing is optimised, which takes least time.
function(build folder)
  run(${CMAKE_COMMAND} -S ${folder} -B build --no-warn-unused-cli -DCMAKE_BUILD_TYPE=None
      -DCMAKE_CUDA_ARCHITECTURES=90 ${ARGN})
  run(${CMAKE_COMMAND} --build build)
endfunction()

function(build_and_run project)
  build(${here}/${project} ${ARGN})
  run(${work}/build/program)
endfunction()

# The tree is moved before its first use, to show that nothing in it names its place.
function(install_and_move build_folder)
  run(${CMAKE_COMMAND} --install ${build_folder} --prefix ${work}/first)
  file(RENAME ${work}/first ${work}/moved)
  file(REMOVE_RECURSE ${work}/build)
  if(has_tools)
    run(${work}/moved/bin/copyplan plan ${source}/examples/scenarios/tour.json)
  endif()
endfunction()

function(route_installed)
  install_and_move(${main_build})
endfunction()

function(route_shared)
  build(${source} -DBUILD_SHARED_LIBS=ON -DCOPYPLAN_BUILD_TESTS=OFF -DCOPYPLAN_BUILD_BENCHMARKS=OFF
        -DCMAKE_INSTALL_LIBDIR=${libdir})
  install_and_move(${work}/build)
endfunction()

function(route_find_planner)
  build_and_run(planner -DCMAKE_PREFIX_PATH=${prefix})
endfunction()

function(route_find_c)
  build_and_run(c -DCMAKE_PREFIX_PATH=${prefix})
endfunction()

function(route_find_cuda)
  build_and_run(cuda -DCMAKE_PREFIX_PATH=${prefix})
endfunction()

function(route_missing_component)
  build(${here}/components -DCMAKE_PREFIX_PATH=${prefix})
endfunction()

function(route_pkg_config)
  set(ENV{PKG_CONFIG_PATH} "${prefix}/${libdir}/pkgconfig:$ENV{PKG_CONFIG_PATH}")
  execute_process(COMMAND ${pkg_config} --cflags --libs copyplan OUTPUT_VARIABLE flags
                  COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(flags UNIX_COMMAND "$ENV{CFLAGS} ${flags}")
  run($ENV{CC} -std=c99 ${source}/examples/embedding/round_trip.c ${flags}
      -Wl,-rpath,${prefix}/${libdir} -o program)
  run(${work}/program)
endfunction()

function(route_archive)
  run(${CMAKE_CPACK_COMMAND} --config ${main_build}/CPackConfig.cmake -B ${work}/packed)
  file(GLOB archive ${work}/packed/*.tar.gz)
  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${work}/unpacked)
  file(REMOVE_RECURSE ${work}/packed)
  file(GLOB prefix ${work}/unpacked/*)
  route_find_planner()
endfunction()

function(route_fetch_content)
  # A repository of the files as they are now, committed or not.
  file(GLOB parts RELATIVE ${source} ${source}/*/CMakeLists.txt)
  list(TRANSFORM parts REPLACE "/.*" "")
  list(APPEND parts CMakeLists.txt cmake common include)
  list(TRANSFORM parts PREPEND ${source}/)
  file(COPY ${parts} DESTINATION ${work}/repository)
  foreach(variable GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE)  # A hook's would lead to the real one.
    unset(ENV{${variable}})
  endforeach()
  run(${git} init --quiet --initial-branch=main repository)
  run(${git} -C repository add --all)
  run(${git} -C repository -c user.name=test -c user.email=test@example.invalid
      -c commit.gpgsign=false commit --quiet --message=Snapshot)
  build_planner_inside(-DGIT_URL=file://${work}/repository)
endfunction()

function(route_subdirectory)
  build_planner_inside(-DSUBDIRECTORY=${source})
endfunction()

function(build_planner_inside how)
  build_and_run(planner ${how})
  file(GLOB_RECURSE built ${work}/build/*.a)
  list(TRANSFORM built REPLACE ".*/" "")
  if(NOT built STREQUAL libcopyplan_planner.a)
    message(FATAL_ERROR "Only the planner is linked, yet these were built: ${built}")
  endif()
  run(${CMAKE_COMMAND} --install build --prefix ${work}/installed)
  if(EXISTS ${work}/installed)
    message(FATAL_ERROR "The outside project installs files of ours")
  endif()
endfunction()

function(route_subdirectory_cuda)
  build_and_run(cuda -DSUBDIRECTORY=${source} -DCOPYPLAN_WITH_CUDA=ON)
endfunction()

function(route_headers)
  build(${here}/headers -DCMAKE_PREFIX_PATH=${prefix})
endfunction()

function(route_headers_under_nvcc)
  build(${here}/headers -DCMAKE_PREFIX_PATH=${prefix} -DNVCC=${nvcc})
endfunction()

file(REMOVE_RECURSE ${work})
file(MAKE_DIRECTORY ${work})
cmake_language(CALL route_${route})

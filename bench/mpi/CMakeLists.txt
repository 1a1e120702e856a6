if(NOT TARGET copyplan::mpi OR NOT COPYPLAN_MPIRUN)
  return()
endif()

copyplan_program(bench_mpi SOURCES main.cpp LINK bench_report copyplan::mpi)
target_compile_definitions(bench_mpi PRIVATE COPYPLAN_MPIRUN="${COPYPLAN_MPIRUN}")

copyplan_program(bench_mpi_planning SOURCES planning.cpp LINK bench_report copyplan::mpi)
target_include_directories(bench_mpi_planning PRIVATE ${PROJECT_SOURCE_DIR}/backends)
foreach(program bench_mpi bench_mpi_planning)
  target_include_directories(${program} PRIVATE ..)
endforeach()

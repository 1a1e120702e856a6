find_package(CLI11 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

add_library(bench_report STATIC report.cpp)
target_link_libraries(bench_report
  PUBLIC fmt::fmt copyplan::planner
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
copyplan_warnings(bench_report)

copyplan_program(bench_planner SOURCES planner/main.cpp LINK bench_report)

copyplan_program(bench_scaling
  SOURCES scaling/main.cpp ../tests/support/allocations.cpp
  LINK copyplan::planner fmt::fmt)
target_include_directories(bench_scaling PRIVATE ../tests)

if(TARGET copyplan::c)
  copyplan_program(bench_c SOURCES c_interface.cpp LINK copyplan::c copyplan::planner)
endif()

# One baseline is CUB's batched copy, which earlier toolkits may lack.
if(COPYPLAN_HAS_CUDA AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.4)
  copyplan_program(bench_cuda SOURCES cuda/main.cpp cuda/kernels.cu LINK bench_report copyplan::cuda)
  copyplan_local_architecture(bench_cuda)
endif()
if(COPYPLAN_HAS_CUDA AND TARGET CUDA::cublas AND TARGET example_machine)
  copyplan_program(bench_runtime LINK bench_report example_machine CUDA::cublas SOURCES
    runtime/kernels.cu
    runtime/main.cpp
    runtime/overheads.cpp
    runtime/products.cpp
    runtime/stencils.cpp
    runtime/sweeps.cpp
    runtime/updates.cpp)
  copyplan_local_architecture(bench_runtime)
endif()

add_subdirectory(mpi)

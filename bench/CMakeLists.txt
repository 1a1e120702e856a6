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

# The hand-written baselines on the CPU use OpenMP.
find_package(OpenMP QUIET COMPONENTS CXX)
if(OpenMP_CXX_FOUND)
  copyplan_program(bench_host SOURCES host.cpp LINK bench_report copyplan::backend OpenMP::OpenMP_CXX)
endif()

# One baseline is CUB's batched copy, which earlier toolkits may lack.
if(COPYPLAN_HAS_CUDA AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.4 AND OpenMP_CXX_FOUND
   AND TARGET CUDA::cublas)
  copyplan_program(bench_cuda
    SOURCES cuda/by_hand.cpp cuda/kernels.cu cuda/lists.cpp cuda/main.cpp cuda/neighbours.cpp
            cuda/tensors.cpp
    LINK bench_report copyplan::cuda CUDA::cublas OpenMP::OpenMP_CXX)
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

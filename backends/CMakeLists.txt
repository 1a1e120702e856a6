find_package(Threads REQUIRED)

copyplan_library(backend
  backend.cpp
  batch.cpp
  bind.cpp
  block_lists.cpp
  host/copier.cpp
  host/copy.cpp
  host/host.cpp
  host/narrow.cpp
  host/seats.cpp
  host/system.cpp
  host/work.cpp
  index_lists.cpp
  lattice.cpp
  measure.cpp
  overlap.cpp
  pieces.cpp)
target_link_libraries(copyplan_backend PUBLIC copyplan::planner PRIVATE Threads::Threads)

copyplan_library(mock mock/mock.cpp mock/queues.cpp)
target_link_libraries(copyplan_mock PUBLIC copyplan::backend PRIVATE Threads::Threads)

if(COPYPLAN_HAS_CUDA)
  # The host code stands apart from the kernels, so that tests can link it to simulated GPUs.
  copyplan_library(cuda_host OBJECT
    cuda/block_tables.cpp
    cuda/cuda.cpp
    cuda/dispatcher.cpp
    cuda/driver.cpp
    cuda/engines.cpp
    cuda/fuser.cpp
    cuda/ipc.cpp
    cuda/job_writer.cpp
    cuda/lane_builder.cpp
    cuda/machine.cpp
    cuda/pooled.cpp
    cuda/registration.cpp
    cuda/ring.cpp
    cuda/sorter.cpp
    cuda/submitter.cpp
    cuda/tiling.cpp)
  target_link_libraries(copyplan_cuda_host PUBLIC copyplan::backend Threads::Threads)
  target_include_directories(copyplan_cuda_host SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})

  # A shared library with a CUDA runtime of its own would not see its caller's launch errors.
  set(cudart CUDA::cudart_static)
  if(BUILD_SHARED_LIBS)
    set(cudart CUDA::cudart)
  endif()
  copyplan_library(cuda cuda/kernels/launch.cu $<TARGET_OBJECTS:copyplan_cuda_host>)
  target_link_libraries(copyplan_cuda
    PUBLIC copyplan::backend ${cudart}
    PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_definitions(copyplan_cuda INTERFACE COPYPLAN_HAS_CUDA)
endif()

add_subdirectory(mpi)

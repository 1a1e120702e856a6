find_package(Threads REQUIRED)

copyplan_library(runtime
  access/fetcher.cpp
  access/opening.cpp
  access/packing.cpp
  array.cpp
  buffers/buffer.cpp
  buffers/rows.cpp
  buffers/tenure.cpp
  core.cpp
  memory/allocator.cpp
  memory/borrowing.cpp
  memory/eviction.cpp
  memory/eviction_order.cpp
  memory/frame.cpp
  memory/placer.cpp
  memory/pool.cpp
  memory/windows.cpp
  order/history.cpp
  order/submissions.cpp
  resize.cpp
  runtime.cpp)
target_link_libraries(copyplan_runtime PUBLIC copyplan::backend PRIVATE Threads::Threads)
# g++ 13 misses that the entries of `Submissions` leave their lists as they are destroyed.
target_compile_options(copyplan_runtime PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-dangling-pointer>)

find_package(Threads REQUIRED)

copyplan_library(runtime
  allocator.cpp
  array.cpp
  borrowing.cpp
  buffer.cpp
  core.cpp
  fetcher.cpp
  history.cpp
  opening.cpp
  runtime.cpp
  submissions.cpp)
target_link_libraries(copyplan_runtime PUBLIC copyplan::backend PRIVATE Threads::Threads)
# g++ 13 misses that the entries of `Submissions` leave their lists as they are destroyed.
target_compile_options(copyplan_runtime PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-dangling-pointer>)

find_package(Threads REQUIRED)

copyplan_library(testing kit/conformance.cpp kit/generate.cpp kit/model.cpp kit/reshard.cpp kit/rig.cpp
  kit/shrink.cpp kit/tensor_cases.cpp)
target_link_libraries(copyplan_testing PUBLIC copyplan::mock PRIVATE Threads::Threads)

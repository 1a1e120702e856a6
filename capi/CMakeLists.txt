copyplan_library(c backend.cpp directory.cpp error.cpp planning.cpp tags.cpp)
target_link_libraries(copyplan_c PRIVATE copyplan::dryrun copyplan::mock)
if(TARGET copyplan::cuda)
  target_link_libraries(copyplan_c PRIVATE copyplan::cuda)
endif()
# Its header is C, and asks no standard of C++ of those who include it.
set_target_properties(copyplan_c PROPERTIES INTERFACE_COMPILE_FEATURES "")

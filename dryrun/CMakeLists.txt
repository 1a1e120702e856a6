find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

copyplan_library(dryrun
  dumps/dump.cpp
  dumps/json.cpp
  input/document.cpp
  input/read_scenario.cpp)
target_link_libraries(copyplan_dryrun
  PUBLIC copyplan::planner
  PRIVATE fmt::fmt $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

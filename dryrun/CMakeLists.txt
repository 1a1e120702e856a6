find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

copyplan_library(dryrun
  dumps/dot.cpp
  dumps/dump.cpp
  dumps/json.cpp
  dumps/svg.cpp
  dumps/text.cpp
  dumps/trace.cpp
  dumps/write_scenario.cpp
  finish_bound.cpp
  input/document.cpp
  input/judge.cpp
  input/read_scenario.cpp
  readable.cpp
  timing.cpp)
target_link_libraries(copyplan_dryrun
  PUBLIC copyplan::planner
  PRIVATE ${COPYPLAN_FMT} $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

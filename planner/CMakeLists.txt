find_package(Boost 1.74 REQUIRED CONFIG)

copyplan_library(planner
  caps/fitter.cpp
  caps/pieces.cpp
  directory.cpp
  error.cpp
  layout.cpp
  line.cpp
  planner.cpp
  range.cpp
  recorder.cpp
  routing/router.cpp
  routing/sequence.cpp
  routing/stages.cpp
  scenario.cpp
  schedule.cpp
  solver/box_solver.cpp
  solver/grid.cpp
  solver/line_caps.cpp
  solver/line_solver.cpp
  solver/survey.cpp
  state/disjoint.cpp
  state/holders.cpp
  state/ledger.cpp
  state/run_builder.cpp
  state/run_map.cpp
  state/run_nodes.cpp
  step_planner.cpp
  topology.cpp
  verify.cpp)
target_link_libraries(copyplan_planner PUBLIC Boost::headers)
# Or where the linker happens to put the code changes the time of a small step by a tenth.
target_compile_options(copyplan_planner PRIVATE
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>:-falign-functions=64;-falign-loops=1>")

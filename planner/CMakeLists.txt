find_package(Boost 1.74 REQUIRED CONFIG)

copyplan_library(planner
  caps/fitter.cpp
  caps/pieces.cpp
  caps/trimmer.cpp
  cells/cell_map.cpp
  cells/cut_tree.cpp
  cells/holders.cpp
  cells/lattice.cpp
  cells/mender.cpp
  cells/normal_form.cpp
  cells/partition.cpp
  cells/run_draft.cpp
  cells/run_map.cpp
  cells/run_nodes.cpp
  directory.cpp
  directory_queries.cpp
  error.cpp
  layout.cpp
  local_array.cpp
  planner.cpp
  range.cpp
  recorder.cpp
  region.cpp
  routing/box_index.cpp
  routing/chunks.cpp
  routing/islands.cpp
  routing/joint.cpp
  routing/merger.cpp
  routing/network.cpp
  routing/relays.cpp
  routing/router.cpp
  routing/sequencer.cpp
  routing/spanning_tree.cpp
  routing/spreader.cpp
  routing/stages.cpp
  routing/timetable.cpp
  scenario.cpp
  schedule.cpp
  solver/box_solver.cpp
  solver/grid.cpp
  solver/hulls.cpp
  solver/line_caps.cpp
  solver/line_solver.cpp
  solver/survey.cpp
  state/journal.cpp
  state/ledger.cpp
  state/retraction.cpp
  step_planner.cpp
  topology.cpp
  verifier/boxes.cpp
  verifier/facts.cpp
  verifier/verify.cpp)
target_link_libraries(copyplan_planner PUBLIC Boost::headers)
# Or where the linker happens to put the code changes the time of a small step by a tenth.
target_compile_options(copyplan_planner PRIVATE
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>:-falign-functions=64;-falign-loops=1>")

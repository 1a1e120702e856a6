copyplan_example(embed_planner SOURCES embed_planner.cpp LINK copyplan::planner)
copyplan_example(smart_vector SOURCES smart_vector.cpp LINK copyplan::planner)
copyplan_example(task_runtime SOURCES task_runtime.cpp LINK copyplan::planner)

if(TARGET copyplan::c)
  copyplan_example(round_trip SOURCES round_trip.c LINK copyplan::c)
else()
  copyplan_skipped_test(example_round_trip "the C interface is not built")
endif()

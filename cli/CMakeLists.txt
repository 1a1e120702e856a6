copyplan_program(copyplan SOURCES main.cpp LINK copyplan::dryrun)

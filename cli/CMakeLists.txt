find_package(CLI11 2.1 REQUIRED)
find_package(fmt 9 REQUIRED)

copyplan_program(copyplan
  SOURCES backend_commands.cpp dry_commands.cpp main.cpp
  LINK copyplan::dryrun copyplan::testing CLI11::CLI11 ${COPYPLAN_FMT} $<TARGET_NAME_IF_EXISTS:copyplan::cuda>)
target_compile_definitions(copyplan PRIVATE COPYPLAN_VERSION="${PROJECT_VERSION}")

# A component that cannot be had is named with the reason, and spoils no other.
cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES CXX)

find_package(copyplan QUIET COMPONENTS teleport)
if(copyplan_FOUND OR NOT copyplan_NOT_FOUND_MESSAGE MATCHES "without the component teleport")
  message(FATAL_ERROR "An unknown component gave: ${copyplan_NOT_FOUND_MESSAGE}")
endif()

set(CMAKE_DISABLE_FIND_PACKAGE_fmt ON)
find_package(copyplan REQUIRED COMPONENTS planner OPTIONAL_COMPONENTS dryrun)
if(NOT copyplan_planner_FOUND OR copyplan_dryrun_FOUND OR TARGET copyplan::dryrun)
  message(FATAL_ERROR "Without fmt there should be the planner, and no dryrun")
endif()

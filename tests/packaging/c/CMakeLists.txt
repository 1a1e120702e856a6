# A project that enables no language but C.
cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES C)

find_package(copyplan 0.1 REQUIRED COMPONENTS c)
add_executable(program ../../../examples/embedding/round_trip.c)
target_link_libraries(program PRIVATE copyplan::c)

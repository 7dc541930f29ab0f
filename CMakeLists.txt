cmake_minimum_required(VERSION 3.25)
project(bridle VERSION 0.1.0 DESCRIPTION "Holds jobs on shared Linux hosts to their limits" LANGUAGES C CXX)

option(BUILD_TESTING "Build the tests and benchmarks" ON)

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(common)
add_subdirectory(bpf)
add_subdirectory(enforce)
add_subdirectory(agent)
add_subdirectory(tools)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()

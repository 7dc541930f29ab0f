add_library(test_support STATIC
  agent.cpp
  guide.cpp
  history.cpp
  leftovers.cpp
  process.cpp
  sandbox.cpp
  waiting.cpp)
target_link_libraries(test_support PUBLIC text GTest::gmock nlohmann_json::nlohmann_json PRIVATE store)
target_precompile_headers(test_support REUSE_FROM test_headers)
bridle_compile_together(test_support)
set_source_files_properties(guide.cpp PROPERTIES COMPILE_DEFINITIONS BRIDLE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(test_support payload)

# Beside the test programs, so that it goes into the VM with them. tools/setup unpacks it.
find_program(PROMTOOL promtool PATHS $ENV{BRIDLE_TEST_CACHE} /var/cache/bridle-tests)
if(PROMTOOL)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  file(CREATE_LINK ${PROMTOOL} ${PROJECT_BINARY_DIR}/tests/bin/promtool SYMBOLIC)
endif()

# Apart from the test programs, since the VM has no use for them.
foreach(server prometheus prometheus-node-exporter)
  find_program(PATH_OF_${server} ${server} PATHS $ENV{BRIDLE_TEST_CACHE} /var/cache/bridle-tests)
  if(PATH_OF_${server})
    file(CREATE_LINK ${PATH_OF_${server}} ${PROJECT_BINARY_DIR}/tests/${server} SYMBOLIC)
  endif()
endforeach()

configure_file(slurm_lab ${PROJECT_BINARY_DIR}/tests/bin/slurm_lab COPYONLY)

# Jobs made without an agent, for the samplers' tests and benchmark.
add_library(test_cgroup STATIC test_cgroup.cpp)
target_link_libraries(test_cgroup PUBLIC sampler test_support)
target_precompile_headers(test_cgroup REUSE_FROM test_headers)

add_library(test_support STATIC
  agent.cpp
  leftovers.cpp
  process.cpp
  sandbox.cpp
  waiting.cpp)
target_link_libraries(test_support PUBLIC base GTest::gmock nlohmann_json::nlohmann_json)
target_precompile_headers(test_support REUSE_FROM test_headers)
add_dependencies(test_support payload)

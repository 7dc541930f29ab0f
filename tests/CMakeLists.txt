find_package(GTest REQUIRED)

# Tests are built for a short compile, not for speed.
add_compile_options(-O0)
add_library(test_headers OBJECT ${PROJECT_BINARY_DIR}/generated/empty.cpp)
target_link_libraries(test_headers PRIVATE fmt::fmt GTest::gmock)
target_precompile_headers(test_headers PRIVATE ${BRIDLE_COMMON_HEADERS} <gmock/gmock.h> <gtest/gtest.h>
                          <nlohmann/json.hpp>)

# bridle_tests(NAME USES TARGETS…): a GoogleTest program of every source file in the current folder.
function(bridle_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" USES)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_link_libraries(${name} PRIVATE GTest::gmock_main fmt::fmt ${arg_USES})
  target_precompile_headers(${name} REUSE_FROM test_headers)
  bridle_compile_together(${name})
endfunction()

add_subdirectory(layers)
add_subdirectory(unit)
add_subdirectory(payload)
add_subdirectory(support)
add_subdirectory(kernel)
add_subdirectory(host)
add_subdirectory(cluster)
add_subdirectory(upgrade)
add_subdirectory(vm)
add_subdirectory(bench)
add_subdirectory(fuzz)

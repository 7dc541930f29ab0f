# Every part parses the same standard headers, so they are compiled once.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/empty.cpp CONTENT "")
add_library(bridle_headers OBJECT ${PROJECT_BINARY_DIR}/generated/empty.cpp)
target_link_libraries(bridle_headers PRIVATE fmt::fmt)
set(BRIDLE_COMMON_HEADERS
    <algorithm> <chrono> <filesystem> <functional> <map> <memory> <optional> <set> <span> <string>
    <variant> <vector> <fmt/format.h> <fmt/ranges.h> <tl/expected.hpp>)
target_precompile_headers(bridle_headers PRIVATE ${BRIDLE_COMMON_HEADERS})

# Most of the time for a file, in g++ and more so in clang-tidy, goes to the headers and templates that all
# files share. So a target's files are compiled several at a time, and a name that is local to one of them must
# be unique in its target.
set(BRIDLE_FILES_TOGETHER 10 CACHE STRING "How many source files are compiled as one; 0 for all of a target's")
function(bridle_compile_together name)
  set_target_properties(${name} PROPERTIES
    UNITY_BUILD ON
    UNITY_BUILD_BATCH_SIZE ${BRIDLE_FILES_TOGETHER}
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
endfunction()

# bridle_library(NAME SOURCES… [USES TARGETS…]): one part of the product. USES is all that it may link.
function(bridle_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" USES)
  add_library(${name} STATIC ${arg_UNPARSED_ARGUMENTS})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_include_directories(${name} SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
  target_link_libraries(${name} PUBLIC fmt::fmt ${arg_USES})
  target_compile_options(${name} PRIVATE -Wconversion -Wno-sign-conversion)
  target_precompile_headers(${name} REUSE_FROM bridle_headers)
  bridle_compile_together(${name})
endfunction()

# For a program that is started for every job. Loading its libraries would take longer than its own work.
add_library(static_fmt OBJECT cmake/static_fmt.cpp)
target_link_libraries(static_fmt PRIVATE fmt::fmt)
function(bridle_start_quickly name)
  if(NOT BRIDLE_SANITIZE)
    target_link_libraries(${name} PRIVATE static_fmt $<LINK_LIBRARY:WHOLE_ARCHIVE,${PROTOBUF_C_ARCHIVE}>)
    target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc)
  endif()
endfunction()

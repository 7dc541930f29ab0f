# Every part parses the same standard headers, so they are compiled once.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/empty.cpp CONTENT "")
add_library(bridle_headers OBJECT ${PROJECT_BINARY_DIR}/generated/empty.cpp)
target_link_libraries(bridle_headers PRIVATE fmt::fmt)
set(BRIDLE_COMMON_HEADERS
    <algorithm> <chrono> <filesystem> <functional> <map> <memory> <optional> <set> <span> <string>
    <variant> <vector> <fmt/format.h> <fmt/ranges.h> <tl/expected.hpp>)
target_precompile_headers(bridle_headers PRIVATE ${BRIDLE_COMMON_HEADERS})

# Most of the time for a file, in g++ and more so in clang-tidy, goes to the headers and templates that all files share.
option(BRIDLE_UNITY "Compile several source files as one, which is three times as fast from nothing" OFF)
set(BRIDLE_FILES_TOGETHER 10 CACHE STRING "With BRIDLE_UNITY, how many; 0 for all of a target's")

# A file's local names are its own: one that shares any with an earlier file is compiled by itself.
function(bridle_compile_together name)
  if(NOT BRIDLE_UNITY)
    return()
  endif()
  get_target_property(sources ${name} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    file(REAL_PATH ${source} source)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    file(READ ${source} text)
    string(REGEX REPLACE ";|( final)? : public [A-Za-z:]+" "" text "${text}")
    string(REGEX MATCH "\nnamespace {\n.*\n}  // namespace\n" text "${text}")
    string(REGEX MATCHALL "\n[A-Za-z][^\n(={]* [A-Za-z_0-9]+(\\(| =| ?{)" names "${text}")
    list(TRANSFORM names REPLACE ".* ([A-Za-z_0-9]+)(\\(| =| ?{)$" "\\1")
    foreach(local IN LISTS names)
      if(DEFINED first_with_${local} AND NOT first_with_${local} STREQUAL source)
        set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
      endif()
      set(first_with_${local} ${source})
    endforeach()
  endforeach()
  set_target_properties(${name} PROPERTIES
    UNITY_BUILD ON
    UNITY_BUILD_BATCH_SIZE ${BRIDLE_FILES_TOGETHER}
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
endfunction()

# bridle_library(NAME [SOURCES…] [FOLDER FOLDERS…] [USES TARGETS…]): one part of the product, of those sources or of all
# in those folders but main.cpp. USES is all that it may link, and tests/layers holds it to that.
function(bridle_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDER;USES")
  if(arg_FOLDER)
    list(TRANSFORM arg_FOLDER APPEND /*.cpp)
    file(GLOB found CONFIGURE_DEPENDS ${arg_FOLDER})
    list(FILTER found EXCLUDE REGEX "/main\\.cpp$")
  endif()
  add_library(${name} STATIC ${arg_UNPARSED_ARGUMENTS} ${found})
  set_property(GLOBAL APPEND PROPERTY BRIDLE_LIBRARIES ${name})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_include_directories(${name} SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
  target_link_libraries(${name} PUBLIC fmt::fmt ${arg_USES})
  target_compile_options(${name} PRIVATE -Wconversion -Wno-sign-conversion)
  target_precompile_headers(${name} REUSE_FROM bridle_headers)
  bridle_compile_together(${name})
endfunction()

# For a daemon's code that takes little of its time, but stays in its memory. g++ refuses a header that was precompiled
# with another level, and at this one takes the copy of an empty std::optional for a read of what it lacks.
function(bridle_compile_small name)
  if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT BRIDLE_SANITIZE)
    target_compile_options(${name} PRIVATE -Os -Wno-unknown-warning-option -Wno-maybe-uninitialized)
    set_target_properties(${name} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  endif()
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

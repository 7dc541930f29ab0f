# The fuzz targets need clang++, so tests/fuzz/run builds them in a tree of their own.
option(BRIDLE_FUZZ "Build the fuzz targets" OFF)
if(NOT BRIDLE_FUZZ)
  # Never built: this tells clang-tidy and editors how to parse them.
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL protocol_fuzzer.cpp protocol_seeds.cpp units_fuzzer.cpp)
  target_link_libraries(fuzz_sources PRIVATE policy proto)
  return()
endif()

foreach(name protocol_fuzzer protocol_seeds units_fuzzer)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE policy proto)
  target_precompile_headers(${name} REUSE_FROM bridle_headers)
  if(name MATCHES "_fuzzer$")
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  endif()
endforeach()

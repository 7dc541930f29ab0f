# The fuzz targets need clang++, so tests/fuzz/run builds them in a tree of their own.
option(BRIDLE_FUZZ "Build the fuzz targets" OFF)
if(NOT BRIDLE_FUZZ)
  # Never built: this tells clang-tidy and editors how to parse them.
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL protocol_fuzzer.cpp protocol_seeds.cpp units_fuzzer.cpp)
  target_link_libraries(fuzz_sources PRIVATE policy proto)
  return()
endif()

# Only what the targets reach, to keep the build short.
set(reached
    common/base/duration_text.cpp common/base/files.cpp common/base/job_options.cpp
    common/base/job_program.cpp common/base/result.cpp common/base/rlimits.cpp common/base/scanner.cpp
    common/base/sharing.cpp common/base/sharing_options.cpp common/base/text.cpp
    common/base/time_text.cpp common/base/unit_text.cpp
    common/proto/framing.cpp common/proto/messages.cpp common/proto/reflection.cpp
    enforce/policy/access.cpp enforce/policy/admission.cpp enforce/policy/amendment.cpp
    enforce/policy/ceilings.cpp)
list(TRANSFORM reached PREPEND ${PROJECT_SOURCE_DIR}/)
bridle_library(fuzzed ${reached} USES proto_schema tl::expected)

foreach(name protocol_fuzzer protocol_seeds units_fuzzer)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE fuzzed)
  target_precompile_headers(${name} REUSE_FROM bridle_headers)
  if(name MATCHES "_fuzzer$")
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  endif()
endforeach()

find_package(OpenSSL REQUIRED COMPONENTS Crypto)
set(generated ${PROJECT_BINARY_DIR}/generated)

add_custom_command(
  OUTPUT ${generated}/checkpoint.pb-c.c ${generated}/checkpoint.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} --proto_path=${CMAKE_CURRENT_SOURCE_DIR}
          --proto_path=${PROJECT_SOURCE_DIR}/common/proto checkpoint.proto
  DEPENDS checkpoint.proto ${PROJECT_SOURCE_DIR}/common/proto/bridle.proto)
add_library(checkpoint_schema STATIC ${generated}/checkpoint.pb-c.c)
target_link_libraries(checkpoint_schema PUBLIC proto_schema)

# It becomes part of every image, so it is small, and has no sanitizer.
set(init ${generated}/bridle-init)
add_custom_command(
  OUTPUT ${init}
  COMMAND ${CMAKE_C_COMPILER} -Os -Wall -Wextra -D_GNU_SOURCE -s
          ${CMAKE_CURRENT_SOURCE_DIR}/init.c -o ${init}
  DEPENDS init.c)
set_source_files_properties(isolation.cpp PROPERTIES OBJECT_DEPENDS ${init} COMPILE_DEFINITIONS BRIDLE_INIT="${init}"
                                                     SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)

# These two are all that the agent and its helper need, and leave out OpenSSL.
bridle_library(isolation isolation.cpp owner.cpp USES base)
bridle_library(checkpoint_formats cpu_features.cpp formats.cpp network_lock.cpp USES base proto checkpoint_schema)

bridle_library(checkpoint
  access_check.cpp
  criu.cpp
  digest.cpp
  errand.cpp
  held_files.cpp
  image_files.cpp
  kernel_files.cpp
  obstacles.cpp
  rehearsal.cpp
  restore.cpp
  restore_mounts.cpp
  save.cpp
  shelf.cpp
  standstill.cpp
  survey.cpp
  two_way_pipes.cpp
  USES checkpoint_formats isolation OpenSSL::Crypto)

add_executable(bridle-checkpoint main.cpp)
target_link_libraries(bridle-checkpoint PRIVATE checkpoint)
target_precompile_headers(bridle-checkpoint REUSE_FROM bridle_headers)

# The programs in build/bin prefer the CRIU that tools/provide-criu has unpacked. This is not installed.
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/bin/bridle-criu
     CONTENT [[#!/bin/sh
criu=${BRIDLE_TEST_CACHE:-/var/cache/bridle-tests}/criu/criu
[ -x "$criu" ] || criu=/usr/sbin/criu
exec "$criu" "$@"
]]
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

find_package(OpenSSL REQUIRED COMPONENTS Crypto)
set(generated ${PROJECT_BINARY_DIR}/generated)

add_custom_command(
  OUTPUT ${generated}/checkpoint.pb-c.c ${generated}/checkpoint.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} --proto_path=${CMAKE_CURRENT_SOURCE_DIR}
          --proto_path=${PROJECT_SOURCE_DIR}/common/proto checkpoint.proto
  DEPENDS checkpoint.proto ${PROJECT_SOURCE_DIR}/common/proto/bridle.proto)
add_library(checkpoint_schema STATIC ${generated}/checkpoint.pb-c.c)
target_link_libraries(checkpoint_schema PUBLIC proto_schema)

# For embedded.cpp. They run in processes that are not ours, so they are small, and have no sanitizer.
function(bridle_embed name source)
  add_custom_command(
    OUTPUT ${generated}/${name}
    COMMAND ${CMAKE_C_COMPILER} -Os -Wall -Wextra -Werror -D_GNU_SOURCE -s ${ARGN}
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${generated}/${name}
    DEPENDS ${source})
  set_property(SOURCE embedded.cpp APPEND PROPERTY OBJECT_DEPENDS ${generated}/${name})
endfunction()
bridle_embed(bridle_init init.c)
bridle_embed(bridle_owner_plugin owner_plugin.c -shared -fPIC)
set_source_files_properties(embedded.cpp PROPERTIES COMPILE_DEFINITIONS BRIDLE_GENERATED="${generated}"
                                                    SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)

# These two are all that the agent and its helper need, and leave out OpenSSL.
bridle_library(isolation embedded.cpp isolation.cpp owner.cpp USES base)
bridle_library(checkpoint_formats cpu_features.cpp formats.cpp network_lock.cpp USES base proto checkpoint_schema)

bridle_library(checkpoint
  access_check.cpp
  criu.cpp
  deleted_on_nfs.cpp
  digest.cpp
  directories.cpp
  errand.cpp
  fanotify_group.cpp
file_state.cpp
  follower.cpp
  held_files.cpp
  image_edits.cpp
  image_files.cpp
  job_mounts.cpp
journal.cpp
  kernel_files.cpp
  mount_calls.cpp
  name_service.cpp
  name_watch.cpp
  nfs_barrier.cpp
obstacles.cpp
  rehearsal.cpp
  renames.cpp
  restore.cpp
  restore_mounts.cpp
  rollback.cpp
  rollback_plan.cpp
  save.cpp
  shared_pages.cpp
  shelf.cpp
  sleeping_calls.cpp
  sockets.cpp
  stale_names.cpp
  standstill.cpp
  survey.cpp
  two_way_pipes.cpp
  USES checkpoint_formats isolation OpenSSL::Crypto Threads::Threads)
set_source_files_properties(mount_calls.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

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

find_package(OpenSSL REQUIRED COMPONENTS Crypto)
pkg_check_modules(nftables REQUIRED IMPORTED_TARGET libnftables)
find_library(SLIRP slirp REQUIRED) # its file for pkg-config asks for GLib's, which nothing here needs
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
  set_property(SOURCE isolation/embedded.cpp APPEND PROPERTY OBJECT_DEPENDS ${generated}/${name})
endfunction()
bridle_embed(bridle_init isolation/init.c)
bridle_embed(bridle_owner_plugin isolation/owner_plugin.c -shared -fPIC)
set_source_files_properties(isolation/embedded.cpp PROPERTIES COMPILE_DEFINITIONS BRIDLE_GENERATED="${generated}"
                                                    SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)

# These three are all that the agent and its helper need, and leave out OpenSSL.
bridle_library(isolation FOLDER isolation USES util)
bridle_library(checkpoint_formats FOLDER formats USES checkpoint_schema proto text)
bridle_library(checkpoint_network FOLDER network USES checkpoint_formats)

bridle_library(checkpoint_survey FOLDER survey USES checkpoint_formats isolation)
bridle_library(checkpoint_images FOLDER images USES checkpoint_network isolation OpenSSL::Crypto Threads::Threads)
bridle_library(checkpoint_criu FOLDER criu USES checkpoint_images checkpoint_survey)
bridle_library(checkpoint_files FOLDER files USES checkpoint_criu)
bridle_library(checkpoint_paging FOLDER paging USES checkpoint_criu)
bridle_library(checkpoint_tasks precopy.cpp rehearsal.cpp restore.cpp save.cpp USES checkpoint_files checkpoint_paging)
set_source_files_properties(images/mount_calls.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(bridle-checkpoint main.cpp)
target_link_libraries(bridle-checkpoint PRIVATE checkpoint_tasks)
target_precompile_headers(bridle-checkpoint REUSE_FROM bridle_headers)

add_executable(bridle-gateway gateway/main.cpp)
target_link_libraries(bridle-gateway PRIVATE util PkgConfig::nftables ${SLIRP})

# The programs in build/bin prefer the CRIU that tools/provide-criu has unpacked. This is not installed.
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/bin/bridle-criu
     CONTENT [[#!/bin/sh
criu=${BRIDLE_TEST_CACHE:-/var/cache/bridle-tests}/criu/criu
[ -x "$criu" ] || criu=/usr/sbin/criu
exec "$criu" "$@"
]]
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

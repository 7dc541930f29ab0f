add_executable(payload payload.c)
set_target_properties(payload PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_compile_definitions(payload PRIVATE _GNU_SOURCE)
target_link_libraries(payload PRIVATE Threads::Threads)
# Every step has the same signature.
target_compile_options(payload PRIVATE -O2 -Wno-unused-parameter)
# A sanitizer's own memory would spoil the figures that tests expect.
target_compile_options(payload PRIVATE -fno-sanitize=all)
target_link_options(payload PRIVATE -fno-sanitize=all)

add_library(nvml_stand_in MODULE nvml.c)
set_target_properties(nvml_stand_in PROPERTIES
  OUTPUT_NAME nvidia-ml SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_compile_definitions(nvml_stand_in PRIVATE _GNU_SOURCE)
target_compile_options(nvml_stand_in PRIVATE -fno-sanitize=all)
target_link_options(nvml_stand_in PRIVATE -fno-sanitize=all)

add_executable(pam_login pam_login.c)
set_target_properties(pam_login PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_compile_options(pam_login PRIVATE -fno-sanitize=all)
target_link_options(pam_login PRIVATE -fno-sanitize=all)
target_link_libraries(pam_login PRIVATE pam)
add_dependencies(pam_login pam_bridle)

# With a copy of the job library of its own, so that the sanitizers see it and any user can run it.
add_executable(caller caller.c ${PROJECT_SOURCE_DIR}/tools/library/bridle.c ${PROJECT_SOURCE_DIR}/tools/library/lrm.c)
set_target_properties(caller PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(caller PRIVATE job_client proto_schema Threads::Threads)
target_link_options(caller PRIVATE LINKER:--wrap=sendmsg)

# With BRIDLE_SANITIZER_LOG set, every program writes its sanitizer reports to files with that prefix. The
# option is linked in, since the agent's helpers and users' commands do not inherit a test's environment.
if(BRIDLE_SANITIZE AND BRIDLE_SANITIZER_LOG)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/sanitizer_log.c CONTENT [[
#define OPTIONS "log_path='${BRIDLE_SANITIZER_LOG}':log_exe_name=1:print_stacktrace=1"
const char* __asan_default_options(void) { return OPTIONS ":handle_abort=1"; }
const char* __ubsan_default_options(void) { return OPTIONS; }
]])
  add_library(sanitizer_log OBJECT ${PROJECT_BINARY_DIR}/generated/sanitizer_log.c)
  target_compile_options(sanitizer_log PRIVATE -fno-sanitize=all)
  link_libraries($<BUILD_INTERFACE:sanitizer_log>)
  # As a shared library beside libasan, GCC's libubsan ignores log_path.
  add_link_options(-static-libasan -static-libubsan)
endif()

add_executable(bench_sweep sweep.cpp)
set_target_properties(bench_sweep PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_compile_options(bench_sweep PRIVATE -O2)
target_link_libraries(bench_sweep PRIVATE test_cgroup)

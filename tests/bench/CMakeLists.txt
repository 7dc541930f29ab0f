add_executable(bench arrays.cpp checkpoints.cpp cluster.cpp compat.cpp crowd.cpp daemon_use.cpp failover.cpp faults.cpp figure.cpp following.cpp
                     footprint.cpp gangs.cpp growth.cpp joint_saves.cpp limits.cpp live.cpp login.cpp main.cpp mpi.cpp overhead.cpp report.cpp schedule.cpp
                     signals.cpp simulated_nodes.cpp slurm.cpp soak.cpp soak_episodes.cpp steps.cpp sweep.cpp throughput.cpp)
target_sources(bench PRIVATE ../cluster/lab.cpp ../cluster/compat_lab.cpp ../cluster/joint_lab.cpp ../cluster/failover_lab.cpp)
target_link_libraries(bench PRIVATE checkpoint_formats rpc controller_schedule store test_cgroup)
# Of two copies of a template the linker keeps the first, which must not be this program's unoptimised one.
target_link_options(bench PRIVATE LINKER:--whole-archive,$<TARGET_FILE:controller_schedule>,--no-whole-archive)
target_precompile_headers(bench REUSE_FROM test_headers)
bridle_compile_together(bench)
# What it times includes its own handling of the results.
set_source_files_properties(sweep.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

add_executable(witness witness.c)
target_compile_definitions(witness PRIVATE _GNU_SOURCE)
target_compile_options(witness PRIVATE -O2)
add_dependencies(bench bridle bridled bridle-controller witness)

# Apart from the test programs, which all go into the VM. The MPI program is compiled when it is needed, so
# that building the tests does not need MPI.
set_target_properties(bench witness PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
configure_file(barrier.c.in barrier.c COPYONLY)
configure_file(ping_pong.c.in ping_pong.c COPYONLY)

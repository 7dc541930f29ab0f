bridle_library(compat FOLDER . programs slurm pbs USES cli)

# One program with many names. They are not beside `bridle`, where they would hide a real Slurm's.
set(names sacct sacctmgr salloc sbatch scancel scontrol sinfo squeue srun sshare qdel qhold qrls qselect qstat qsub)
add_executable(bridle-compat main.cpp)
set_target_properties(bridle-compat PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/compat)
target_link_libraries(bridle-compat PRIVATE compat)
target_precompile_headers(bridle-compat REUSE_FROM bridle_headers)
bridle_start_quickly(bridle-compat)

install(TARGETS bridle-compat DESTINATION bin COMPONENT compat)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/compat)
foreach(name IN LISTS names)
  file(CREATE_LINK bridle-compat ${PROJECT_BINARY_DIR}/compat/${name} SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/compat/${name} DESTINATION bin COMPONENT compat)
endforeach()

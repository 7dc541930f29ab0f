add_subdirectory(policy)
add_subdirectory(cgroup)

add_subdirectory(base)
add_subdirectory(proto)
add_subdirectory(store)
add_subdirectory(runtime)

add_subdirectory(bridle)
add_subdirectory(library)
add_subdirectory(packaging)

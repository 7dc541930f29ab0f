add_subdirectory(bridle)
add_subdirectory(packaging)

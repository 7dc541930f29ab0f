add_subdirectory(bridle)
